package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lullwake/lullwake/internal/retry"
)

// A restricted pod cannot use the cgroup freezer, so processes are frozen with SIGSTOP. A parent
// is stopped before its children and continued after them, so that a shell never sees a job stop.

const (
	// stopPatience is how long a process that will not stop, as one stuck in the kernel or owned by
	// another user, holds up its children.
	stopPatience = 2 * time.Second
	// freezePatience is how long new processes may go on appearing.
	freezePatience = 10 * time.Second
	// frozenFile, in the root, lists the frozen processes for the successor of a killed runner.
	frozenFile = "frozen"
)

// Frozen reports whether the supervisor is between Freeze and Thaw.
func (s *Supervisor) Frozen() bool { return s.frozen.Load() }

// change calls do under the lock, and then stops or continues what that calls for.
func (s *Supervisor) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	do()
	if still := s.Frozen() || s.holding; s.still.Swap(still) && !still {
		resume(s.stopped)
		s.stopped = nil
		s.Clock.Run()
		noteFrozen(s.root, nil)
	} else if still {
		s.Clock.Stop()
	}
	s.changed.Broadcast()
}

// Freeze stops the clock and holds back new processes. [Supervisor.Settle] stops those that there are.
func (s *Supervisor) Freeze() { s.change(func() { s.frozen.Store(true) }) }

// Settle returns once all processes stand still. It first waits until none is excused.
func (s *Supervisor) Settle(ctx context.Context) error {
	asked, began, stillScans := map[identity]time.Time{}, time.Now(), 0
	for range retry.Tries(ctx, retry.Doubling(100*time.Microsecond, 10*time.Millisecond)) {
		switch running, err := s.stopNext(asked); {
		case errors.Is(err, errExcused):
			clear(asked)
			began, stillScans = time.Now(), 0
		case err != nil:
			return err
		case running == 0:
			// One scan misses a process that forks and exits while it is under way.
			if stillScans++; stillScans == 2 {
				return nil
			}
		case time.Since(began) > freezePatience:
			return fmt.Errorf("%d processes were still running after %s", running, freezePatience)
		default:
			stillScans = 0
		}
	}
	return ctx.Err()
}

var errExcused = errors.New("some processes have to run")

// stopNext signals the processes whose turn it is, and counts those that are still waited for.
// One that is found stopped is left alone, and so stays stopped after a thaw.
func (s *Supervisor) stopNext(asked map[identity]time.Time) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.still.Load() {
		return 0, errors.New("the processes were thawed meanwhile")
	} else if s.excused.Load() > 0 {
		return 0, errExcused
	}
	all, err := list()
	if err != nil {
		return 0, fmt.Errorf("list processes: %w", err)
	}
	running := slices.DeleteFunc(withDescendants(all, s.owns), func(i info) bool {
		since, wasAsked := asked[i.id]
		return isStopped(i.id.pid) || wasAsked && time.Since(since) > stopPatience
	})
	next := firstToStop(running)
	known := len(s.stopped)
	for _, id := range next {
		if _, wasAsked := asked[id]; !wasAsked {
			asked[id] = time.Now()
		}
		if !slices.Contains(s.stopped, id) {
			s.stopped = append(s.stopped, id)
		}
	}
	if len(s.stopped) > known {
		noteFrozen(s.root, s.stopped)
	}
	for _, id := range next {
		_ = syscall.Kill(id.pid, syscall.SIGSTOP)
	}
	return len(running), nil
}

// firstToStop picks those with no running parent. Orphans come last: the kernel hangs up on a
// group that has a stopped member when the last one with a parent in its session exits.
func firstToStop(running []info) []identity {
	pids := map[int]bool{}
	for _, i := range running {
		pids[i.id.pid] = true
	}
	var first, orphans []identity
	for _, i := range running {
		switch {
		case pids[i.parent]:
		case (i.parent == self || i.parent == 1) && i.session != i.id.pid:
			orphans = append(orphans, i.id)
		default:
			first = append(first, i.id)
		}
	}
	if len(first) == 0 {
		return orphans
	}
	return first
}

// Thaw undoes Freeze and Bar.
func (s *Supervisor) Thaw() {
	s.change(func() {
		s.frozen.Store(false)
		s.barred = false
	})
}

// Excuse is for starting or ending a process: until done is called, any may start and no more are
// stopped. If the supervisor is frozen by then, whatever runs is stopped again. It waits for the end of a hold.
func (s *Supervisor) Excuse() (done func()) {
	if s.excused.Add(1); s.still.Load() {
		// This also waits for the signals of a scan that is under way.
		s.mu.Lock()
		for s.held {
			s.excused.Add(-1)
			s.changed.Wait()
			s.excused.Add(1)
		}
		s.changed.Broadcast()
		s.mu.Unlock()
	}
	return func() {
		if s.excused.Add(-1) == 0 && s.Frozen() {
			go func() { _ = s.Settle(context.Background()) }() // Nobody waits for it.
		}
	}
}

// Rouse lets the process and all that it started run until done is called, though others are frozen.
func (p *Process) Rouse() (done func()) {
	s := p.supervisor
	done = s.Excuse()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.still.Load() {
		return done
	}
	all, _ := list() // What it could read will do.
	own := withDescendants(all, p.owns)
	var roused []identity
	s.stopped = slices.DeleteFunc(s.stopped, func(id identity) bool {
		isOwn := slices.ContainsFunc(own, func(i info) bool { return i.id == id })
		if isOwn {
			roused = append(roused, id)
		}
		return isOwn
	})
	resume(roused)
	return done
}

// resume continues processes in the reverse of the order in which they were stopped.
func resume(stopped []identity) {
	for _, id := range slices.Backward(stopped) {
		// It may have been killed, and its pid given to another.
		if i, alive := describe(id.pid); alive && i.id == id {
			_ = syscall.Kill(id.pid, syscall.SIGCONT)
		}
	}
}

// noteFrozen may fail, as on a full volume. Only a process that has shed its mark depends on it.
func noteFrozen(root string, stopped []identity) {
	path := filepath.Join(root, frozenFile)
	if len(stopped) == 0 {
		_ = os.Remove(path)
		return
	}
	var text []byte
	for _, id := range stopped {
		text = fmt.Appendln(text, id.pid, id.start)
	}
	_ = os.WriteFile(path, text, 0o600)
}

// resumeNoted continues what an earlier supervisor of root has left frozen.
func resumeNoted(root string) {
	var stopped []identity
	for line := range strings.Lines(readText(filepath.Join(root, frozenFile))) {
		var id identity
		if _, err := fmt.Sscan(line, &id.pid, &id.start); err == nil {
			stopped = append(stopped, id)
		}
	}
	resume(stopped)
	noteFrozen(root, nil)
}
