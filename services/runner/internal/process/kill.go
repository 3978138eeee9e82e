package process

import (
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/retry"
)

// Grace is how long a process usually has between SIGTERM and SIGKILL.
const Grace = 2 * time.Second

// NoGrace is SIGKILL with no SIGTERM.
const NoGrace time.Duration = -1

// killPatience is how long a process may outlive SIGKILL, as one stuck in the kernel or owned
// by another user will, before it is given up on.
const killPatience = 10 * time.Second

var self = os.Getpid()

// info describes a live process.
type info struct {
	id              identity
	parent, session int
	mark            mark
	// busy says that it waits for nothing but a processor or a disk. Like resident, which is in
	// bytes, it is known only on Linux.
	busy     bool
	resident int64
	// cpu is the time that it has had, on Linux.
	cpu time.Duration
}

// identity tells a process from a later one with the same pid.
type identity struct {
	pid   int
	start int64
}

func (p *Process) owns(i info) bool { return i.mark == p.mark || i.session == p.pid }

func (s *Supervisor) owns(i info) bool { return i.mark.family() == s.family || i.parent == self }

// Busy reports whether anything that the process started is at work just now.
func (p *Process) Busy() bool {
	all, _ := list() // What it could read will do.
	return slices.ContainsFunc(withDescendants(all, p.owns), func(i info) bool { return i.busy })
}

// Kill ends the process and all that it started: SIGTERM, then SIGKILL after grace. It returns
// once they are dead, or ctx ends. They run meanwhile, even if they were frozen.
func (p *Process) Kill(ctx context.Context, grace time.Duration) error {
	defer p.supervisor.Excuse()()
	if err := kill(ctx, grace, p.owns); err != nil {
		return err
	}
	select {
	case <-p.exited:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(killPatience):
		return fmt.Errorf("process %d could not be killed", p.pid)
	}
}

// Sweep ends all that earlier supervisors of root have left running. A frozen process that has
// shed its mark is continued.
func Sweep(root string) error {
	defer resumeNoted(root)
	family := familyOf(root)
	return kill(context.Background(), 0, func(i info) bool { return i.mark.family() == family })
}

// Close ends all that the supervisor has started or adopted, after which nothing more starts.
func (s *Supervisor) Close(grace time.Duration) error {
	s.mu.Lock()
	s.closed = true
	// Frozen processes go on only once they have their SIGTERM.
	s.frozen.Store(false)
	s.still.Store(false)
	s.held, s.barred = false, false
	s.changed.Broadcast()
	s.mu.Unlock()
	defer resumeNoted(s.root)
	defer s.reap()
	return kill(context.Background(), grace, s.owns)
}

// kill polls, because a process cannot wait for one that is not its child.
func kill(ctx context.Context, grace time.Duration, matches func(info) bool) error {
	seen := map[identity]bool{}
	var killAt, giveUpAt time.Time
	pauses, emptyScans := retry.Doubling(time.Millisecond, 50*time.Millisecond), 0
	for {
		all, err := list()
		if err != nil {
			return fmt.Errorf("list processes: %w", err)
		}
		victims := withDescendants(all, func(i info) bool { return seen[i.id] || matches(i) })
		if len(victims) == 0 {
			// One scan misses a process that forks and exits while it is under way.
			if emptyScans++; emptyScans == 2 {
				return nil
			}
			continue
		}
		emptyScans = 0
		var signal syscall.Signal
		switch now := time.Now(); {
		case killAt.IsZero() && grace != NoGrace:
			// Only once: what a process starts in order to clean up is left to finish.
			signal, killAt = syscall.SIGTERM, now.Add(grace)
		case now.Before(killAt):
		case giveUpAt.IsZero():
			giveUpAt = now.Add(killPatience)
			signal = syscall.SIGKILL
			pauses.Reset()
		case now.Before(giveUpAt):
			signal = syscall.SIGKILL
		default:
			return fmt.Errorf("%d of its processes could not be killed", len(victims))
		}
		victims = parentsFirst(victims)
		for _, v := range victims {
			if seen[v.id] = true; signal != 0 {
				_ = syscall.Kill(v.id.pid, signal)
			}
		}
		if signal == syscall.SIGTERM {
			for _, v := range slices.Backward(victims) {
				_ = syscall.Kill(v.id.pid, syscall.SIGCONT)
			}
		}
		if !await.Sleep(ctx, pauses.NextBackOff()) {
			return ctx.Err()
		}
	}
}

// withDescendants returns the processes that match and all below them, but never this one.
func withDescendants(all []info, matches func(info) bool) (found []info) {
	children := map[int][]info{}
	for _, i := range all {
		switch {
		case i.id.pid == self:
		case matches(i):
			found = append(found, i)
		default:
			children[i.parent] = append(children[i.parent], i)
		}
	}
	for n := 0; n < len(found); n++ {
		found = append(found, children[found[n].id.pid]...)
	}
	return found
}

// parentsFirst keeps a shell from seeing its child die, and going on to its next command, before
// its own signal comes. The system's order will not do: pids wrap, and macOS lists the newest first.
func parentsFirst(processes []info) []info {
	parents, depths := map[int]int{}, map[int]int{}
	for _, i := range processes {
		parents[i.id.pid] = i.parent
	}
	for pid, above := range parents {
		// A scan during which a pid was reused may show a cycle.
		for ; above != 0 && depths[pid] < len(parents); above = parents[above] {
			depths[pid]++
		}
	}
	return slices.SortedStableFunc(slices.Values(processes), func(a, b info) int { return depths[a.id.pid] - depths[b.id.pid] })
}
