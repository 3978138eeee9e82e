package runner

import (
	"context"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/services/runner/internal/clock"
)

// Clock stands still while the runner is frozen.
func (r *runner) Clock() *clock.Clock { return &r.processes.Clock }

func (a *attachment) Freeze(ctx context.Context) (drained bool, err error) {
	var wasFrozen bool
	if err := a.whileCurrent(func() error {
		wasFrozen = a.processes.Frozen()
		a.processes.Freeze()
		return nil
	}); err != nil {
		return false, err
	}
	// Settling takes a while, so a later attachment must be able to come between.
	failure := a.processes.Settle(ctx)
	err = a.whileCurrent(func() error {
		if failure == nil {
			go releaseMemory()
			return nil
		}
		if !wasFrozen {
			a.processes.Thaw()
		}
		return wire.Failf("cannot_freeze", "cannot freeze the sandbox: %v", failure)
	})
	return err == nil && a.journal.Drained(), err
}

// releaseMemory collects twice, since pooled buffers outlive one collection.
func releaseMemory() {
	runtime.GC()
	debug.FreeOSMemory()
}

// noteCaller keeps a frozen runner or a spare's, to which no worker attaches, from counting as abandoned.
func (r *runner) noteCaller() {
	if r.processes.Frozen() || r.latestHello().Owner == "" {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.lastSeen = time.Now()
	}
}
