package process

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/retry"
)

// Hold returns once all processes stand still. Unlike a freeze it admits no excuse, and outlasts a thaw:
// whatever would start, rouse or end a process waits until release is called. There is one at a time.
func (s *Supervisor) Hold(ctx context.Context) (release func(), err error) {
	s.change(func() { s.holding = true })
	release = func() { s.change(func() { s.holding, s.held = false, false }) }
	if err = s.outwaitExcuses(ctx); err == nil {
		err = s.Settle(ctx)
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

func (s *Supervisor) outwaitExcuses(ctx context.Context) error {
	for range retry.Tries(ctx, retry.Doubling(100*time.Microsecond, 10*time.Millisecond)) {
		s.mu.Lock()
		held := s.excused.Load() == 0
		s.held = held
		s.mu.Unlock()
		if held {
			return nil
		}
	}
	return ctx.Err()
}

// Bar holds back new processes until the next Thaw, and leaves alone those that there are.
func (s *Supervisor) Bar() { s.change(func() { s.barred = true }) }

// ErrNotAlone means that there are processes.
var ErrNotAlone = errors.New("processes are running")

// Alone fails with [ErrNotAlone] if the supervisor has any process.
func (s *Supervisor) Alone() error {
	all, err := list()
	if err != nil {
		return fmt.Errorf("list processes: %w", err)
	} else if len(withDescendants(all, s.owns)) > 0 {
		return ErrNotAlone
	}
	return nil
}

// Mapped returns the inodes of the files that processes have mapped for writing. It is known only on Linux.
func (s *Supervisor) Mapped() map[uint64]bool {
	all, _ := list() // What it could read will do.
	inodes := map[uint64]bool{}
	for _, i := range withDescendants(all, s.owns) {
		noteMapped(i.id.pid, inodes)
	}
	return inodes
}

// EndAll ends every process during a hold. With [NoGrace], none runs again first.
func (s *Supervisor) EndAll(ctx context.Context, grace time.Duration) error {
	// This keeps a freeze from stopping them again.
	s.excused.Add(1)
	defer s.excused.Add(-1)
	return kill(ctx, grace, s.owns)
}
