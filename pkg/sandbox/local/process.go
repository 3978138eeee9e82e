package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/lullwake/lullwake/internal/retry"
)

// stopGrace is how long a runner is given to end after each signal, or after its grace period.
const stopGrace = 5 * time.Second

// process names one process for good: an id may be reused, but not with the same start.
type process struct {
	PID   int    `json:"pid"`
	Start string `json:"start"`
}

func identify(pid int) (process, error) {
	start, err := startOf(pid)
	return process{PID: pid, Start: start}, err
}

func (p process) alive() (bool, error) {
	if p.Start == "" {
		return false, nil
	}
	start, err := startOf(p.PID)
	return start == p.Start, err
}

// stop ends the process, gently and then by force, and returns once it is gone.
func (p process) stop(ctx context.Context, overdue func(since time.Time) bool) error {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if err := p.signal(signal); err != nil {
			return fmt.Errorf("stop the runner: %w", err)
		}
		sent := time.Now()
		alive := true
		err := poll(ctx, func() (done bool, err error) {
			alive, err = p.alive()
			return !alive || overdue(sent), err
		})
		if err != nil || !alive {
			return err
		}
	}
	return fmt.Errorf("the runner, process %d, outlived SIGKILL", p.PID)
}

func (p process) signal(signal syscall.Signal) error {
	// On Linux the handle pins the process, so its id cannot be reused after the check.
	handle, err := os.FindProcess(p.PID)
	if err != nil {
		return err
	}
	defer func() { _ = handle.Release() }()
	if alive, err := p.alive(); !alive {
		return err
	}
	if err := handle.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// poll calls done, at first often, until it holds or fails or ctx ends.
func poll(ctx context.Context, done func() (bool, error)) error {
	for range retry.Tries(ctx, retry.Doubling(time.Millisecond, 16*time.Millisecond)) {
		if ctx.Err() != nil {
			break
		}
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return ctx.Err()
}
