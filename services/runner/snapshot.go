package runner

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/snapshot/volume"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/services/runner/internal/files"
	"github.com/lullwake/lullwake/services/runner/internal/process"
)

// This file makes an attachment a [wire.Snapshots].

// snapshotsFolder is in the private one.
const snapshotsFolder = "snapshots"

var errRolledBack = fmt.Errorf("%w by a rollback", errCancelled)

func (a *attachment) Capture(call context.Context, key string, o wire.Capture, store wire.Store) error {
	return a.convey(call, key, "take the snapshot", func(ctx context.Context) error {
		var prepare func(context.Context) error
		if o.Last || o.Alone {
			prepare = func(ctx context.Context) error { return a.endProcesses(ctx, key, o.Alone) }
		}
		root, err := a.volume.Capture(ctx, store, a.holder(store, prepare))
		if err != nil {
			return err
		}
		// A cancel is too late now: the snapshot may exist.
		return store.Finish(call, root)
	})
}

func (a *attachment) Restore(call context.Context, key string, o wire.Restore, store wire.Store) error {
	return a.convey(call, key, "restore the snapshot", func(ctx context.Context) error {
		if err := a.volume.Restore(ctx, store, o.Root, a.holder(store, nil), func() error {
			if err := a.cancelOthers(key, errRolledBack); err != nil {
				return err
			}
			// With time to clean up, they would write to files that have been found to be right.
			return a.processes.EndAll(a.ctx, process.NoGrace)
		}); err != nil {
			return err
		}
		a.noteFilled()
		return nil
	})
}

// holder stops every process, and then calls prepare unless that is nil.
func (r *runner) holder(store wire.Store, prepare func(context.Context) error) volume.Hold {
	return func(ctx context.Context) (volume.Options, func(), error) {
		release, err := r.processes.Hold(ctx)
		if err != nil {
			return volume.Options{}, nil, wire.Failf("cannot_freeze", "the sandbox cannot be frozen: %v", err)
		}
		if prepare != nil {
			if err := prepare(ctx); err != nil {
				release()
				return volume.Options{}, nil, err
			}
		}
		return volume.Options{Progress: store.Report, Mapped: r.processes.Mapped()}, release, nil
	}
}

// endProcesses leaves none until the next Hello. With onlyIfNone it fails rather than end any.
func (a *attachment) endProcesses(ctx context.Context, key string, onlyIfNone bool) error {
	if onlyIfNone {
		if err := a.processes.Alone(); err != nil {
			return wire.Failf("busy", "%v", err)
		}
	}
	if err := a.whileCurrent(func() error {
		a.quiesced = true
		a.processes.Bar()
		return nil
	}); err != nil || onlyIfNone {
		return err
	}
	if err := a.cancelOthers(key, errRetired); err != nil {
		return err
	}
	return a.processes.EndAll(ctx, a.gracePeriod())
}

// cancelOthers cancels all work but that with key.
func (a *attachment) cancelOthers(key string, cause error) error {
	return a.whileCurrent(func() error {
		for other, cancel := range a.running {
			if other != key {
				cancel(cause)
			}
		}
		return nil
	})
}

// noteFilled lets a sandbox that has waited for its files get going.
func (r *runner) noteFilled() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.unfilled {
		return
	}
	if err := r.journal.Filled(); err != nil {
		r.log.Warn().Err(err).Msg("cannot record that the workspace has been filled")
	}
	r.unfilled = false
	r.processes.Thaw()
	r.apply(r.hello.Setup)
}

// explainTransfer makes a failure of any error that is the work's own.
func explainTransfer(err error, what string) *wire.Failure {
	entry, atEntry := errors.AsType[*volume.EntryError](err)
	switch what = "cannot " + what; {
	case errors.Is(err, volume.ErrPartial):
		return wire.Failf("io_error", "%s: %v", what, err)
	case errors.Is(err, snapshot.ErrCorrupt), errors.Is(err, snapshot.ErrVersion):
		return wire.StoreFailure(fmt.Errorf("%s: %w", what, err))
	case errors.Is(err, syscall.EXDEV):
		return wire.Failf("unsupported", "%s: the workspace is not on the mount of the runner's root", what)
	case atEntry:
		return files.Explain(entry.Err, fmt.Sprintf("%s, at %.300q", what, entry.Path))
	}
	return files.Explain(err, what)
}
