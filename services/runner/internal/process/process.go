// Package process starts commands, reaps them and their orphans, and freezes or kills whole trees.
//
// Every command carries a mark that its descendants inherit, so they can be found after they
// have left its session and lost their parents, even by a later runner.
package process

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/lullwake/lullwake/services/runner/internal/clock"
)

// mark names a supervisor in its high bits, and one of its commands in the low ones. Zero is none.
type mark uint64

const commandBits = 22

func (m mark) family() mark { return m >> commandBits << commandBits }

// familyOf is the same for every runner on a root, whatever has become of the files there. The
// namespace tells apart containers, which all have one path and can be seen from their host.
func familyOf(root string) mark {
	if resolved, err := filepath.EvalSymlinks(root); err == nil {
		root = resolved
	}
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	sum := sha256.Sum256([]byte(namespace + root))
	// The top bits are 01, so that a mark is neither a usual limit nor "unlimited".
	return mark(binary.BigEndian.Uint64(sum[:])>>2 | 1<<62).family()
}

// Supervisor waits for every child of this process, so nothing else in it may use os/exec.
type Supervisor struct {
	// Clock stands still while the supervisor is frozen.
	Clock clock.Clock

	root   string
	family mark
	oom    oomCounter
	// frozen and still, which is that or holding, change only under mu. excused counts the calls of
	// Excuse that are not done.
	frozen, still atomic.Bool
	excused       atomic.Int32

	// mu keeps the reaper from collecting a child that is not yet in children.
	mu       sync.Mutex
	children map[int]*Process
	count    mark
	closed   bool
	// holding is from the start of a hold, and held from when it has outwaited all excuses.
	holding, held, barred bool
	// childless says that nothing runs, not even an orphan.
	childless bool
	// stopped are the processes that freezing has stopped, in that order.
	stopped []identity
	// changed tells of a start, a thaw or an excuse.
	changed sync.Cond
}

// NewSupervisor starts to reap. root is the absolute path by which [Sweep] finds its processes.
func NewSupervisor(root string) *Supervisor {
	oom := oomCounterUnder("/sys/fs/cgroup", readText("/proc/self/cgroup"))
	s := &Supervisor{root: root, family: familyOf(root), oom: oom, children: map[int]*Process{}}
	s.changed.L = &s.mu
	if group := memoryGroupOf(s.oom); group != "" {
		go s.guardMemory(group)
	}
	adoptOrphans()
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for {
			s.reap()
			<-exits
		}
	}()
	return s
}

func (s *Supervisor) reap() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if pid <= 0 {
			s.childless = errors.Is(err, syscall.ECHILD)
			return
		}
		if p := s.children[pid]; p != nil {
			delete(s.children, pid)
			p.status = status
			close(p.exited)
		}
	}
}

// Process is a command's first process.
type Process struct {
	supervisor *Supervisor
	pid        int
	row        Row
	mark       mark
	oom        oomCounter
	oomBefore  uint64
	// starved says that the supervisor has killed one of its processes for lack of memory.
	starved atomic.Bool
	exited  chan struct{}
	status  syscall.WaitStatus
}

// ErrClosed means that the supervisor starts nothing more.
var ErrClosed = errors.New("the runner is stopping")

// Command is a program to start.
type Command struct {
	Path, Dir string
	Argv, Env []string
	// Terminal makes its standard input its controlling terminal.
	Terminal bool
	Label
}

// Start runs c in a session of its own. files are its standard streams. It waits for a thaw.
func (s *Supervisor) Start(c Command, files [3]*os.File) (*Process, error) {
	attr := &syscall.ProcAttr{
		Dir:   c.Dir,
		Env:   c.Env,
		Files: []uintptr{files[0].Fd(), files[1].Fd(), files[2].Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Setctty: c.Terminal},
	}
	p := &Process{supervisor: s, oom: s.oom, oomBefore: s.oom.kills(), exited: make(chan struct{})}
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.held || s.barred || s.still.Load() && s.excused.Load() == 0 {
		s.changed.Wait()
	}
	if s.closed {
		return nil, ErrClosed
	}
	s.count++
	p.mark = s.family | s.count%(1<<commandBits)
	var err error
	if p.pid, err = spawn(c.Path, c.Argv, attr, p.mark); err != nil {
		return nil, err
	}
	p.row = Row{Label: c.Label, PID: p.pid, Argv: c.Argv, Dir: c.Dir, Terminal: c.Terminal, StartedAt: time.Now()}
	s.children[p.pid], s.childless = p, false
	s.changed.Broadcast()
	return p, nil
}

// Exited is closed when the process has ended. Its descendants may live on.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Exit is how a process ended.
type Exit struct {
	// Code is 128 plus the signal's number after a signal.
	Code   int
	Signal syscall.Signal
	// OutOfMemory says that it was killed, or as a shell reports a child that was, and that the
	// cgroup has had an out-of-memory kill since it started. Or it failed after the supervisor
	// had killed a part of it for that reason.
	OutOfMemory bool
}

// Exit reports how the process ended, if it has.
func (p *Process) Exit() (Exit, bool) {
	select {
	case <-p.exited:
	default:
		return Exit{}, false
	}
	e := Exit{Code: p.status.ExitStatus()}
	if p.status.Signaled() {
		e.Signal = p.status.Signal()
		e.Code = 128 + int(e.Signal)
	}
	e.OutOfMemory = e.Code == 128+int(syscall.SIGKILL) && p.oom.kills() > p.oomBefore || e.Code != 0 && p.starved.Load()
	return e, true
}

// Unread returns how many bytes are waiting in a pipe, or zero if that is not known.
func Unread(pipe *os.File) (n int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = unread(int(fd)) })
	}
	return n
}
