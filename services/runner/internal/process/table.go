package process

import (
	"slices"
	"syscall"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

// Label says what a process is for.
type Label struct {
	Kind string
	// ID and Source are those of the event that started it. Without one, ID is its name.
	ID, Source  string
	Interpreter events.Interpreter
	// Tag and Own, its own variables, are a command's.
	Tag string
	Own map[string]string
}

// Row describes a process that the supervisor has started.
type Row struct {
	Label
	PID       int
	Argv      []string
	Dir       string
	Terminal  bool
	StartedAt time.Time
}

// Table lists those that have not ended, oldest first.
func (s *Supervisor) Table() (rows []Row) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.children {
		rows = append(rows, p.row)
	}
	slices.SortFunc(rows, func(a, b Row) int { return a.StartedAt.Compare(b.StartedAt) })
	return rows
}

// Row describes the process.
func (p *Process) Row() Row { return p.row }

// Signal sends a signal to the process's group. It fails with ESRCH once the process has ended,
// since the number may then be another's.
func (p *Process) Signal(signal syscall.Signal) error {
	s := p.supervisor
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.children[p.pid] != p {
		return syscall.ESRCH
	}
	return syscall.Kill(-p.pid, signal)
}
