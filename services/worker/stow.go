package worker

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/convey"
	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/worker/internal/provision"
)

const (
	stowTimeLimit = time.Hour
	// stowBeat is how often a snapshot that takes a while shows its progress, and looks for events.
	stowBeat = 500 * time.Millisecond
)

var errEventCame = errors.New("an event has come")

// stow is the task that takes the snapshot for a session to sleep as.
func (w *worker) stow(ctx context.Context, h *hold.Hold, box *provision.Sandbox) (done signals.TaskDone, err error) {
	h.WriteFence(time.Now(), 0)
	if err := h.Flush(ctx); err != nil {
		return done, err
	}
	done.Why.Message, err = w.tryStow(ctx, h, box)
	switch failure := convey.Failure(err); {
	case errors.Is(err, errEventCame):
		done.Want = signals.WantCheck
	case failure != nil:
		done.Why.Message = "its snapshot failed: " + failure.Message
	case err != nil:
		return done, err
	}
	if done.Why.Message != "" {
		zerolog.Ctx(ctx).Warn().Str("cause", record.Clip(done.Why.Message)).Msg("the session is to sleep on its volume")
	}
	h.EndStow()
	if err := h.Flush(ctx); err != nil {
		return done, err
	}
	w.discardOutgrown(ctx, h)
	return done, nil
}

// tryStow returns what stands in the way, if anything does.
func (w *worker) tryStow(ctx context.Context, h *hold.Hold, box *provision.Sandbox) (obstacle string, err error) {
	if w.vault == nil {
		return "the worker has no --snapshot-url", nil
	}
	status, err := box.Get(ctx)
	if err != nil {
		return "", err
	}
	if take, obstacle := h.WeighStow(status); !take {
		return obstacle, nil
	}
	if err := errors.Join(h.Flush(ctx), makeWay(ctx, h)); err != nil {
		return "", err
	}
	runner, welcome, drained, err := box.TakeLeave(ctx, status)
	if err != nil {
		return "", err
	}
	defer runner.Close()
	if obstacle := h.JournalObstacle(welcome.Journal, drained); obstacle != "" {
		return obstacle, nil
	}
	runner.LimitSilence(w.Tuning.StreamTimeout)
	taken, err := w.takeLast(ctx, h, runner)
	if err == nil {
		h.Stow(time.Now(), taken.ID, taken.Added)
	}
	return "", err
}

// takeLast ends the session's processes, and commits a snapshot of what they leave.
func (w *worker) takeLast(ctx context.Context, h *hold.Hold, runner *wire.Client) (taken events.Snapshot, err error) {
	var progress atomic.Pointer[events.Transfer]
	route := convey.Route{Vault: w.vault, Runner: runner, Progress: func(t events.Transfer) { progress.Store(&t) }}
	draft := convey.Draft(h, h.SleepID())
	draft.Sleep = true

	ended := make(chan struct{})
	both, taking := errgroup.WithContext(ctx)
	both.Go(func() error {
		defer close(ended)
		entry, err := route.Take(taking, "", draft, wire.Capture{Last: true})
		taken = entry.Snapshot
		return err
	})
	both.Go(func() (err error) {
		for beat := time.Tick(stowBeat); err == nil; err = errors.Join(h.Flush(ctx), makeWay(ctx, h)) {
			select {
			case <-ended:
				return nil
			case <-beat:
			}
			if latest := progress.Swap(nil); latest != nil {
				h.Transfer = latest
				h.Save()
			}
		}
		return err
	})
	err = both.Wait()
	return taken, err
}

// makeWay returns errEventCame if the session has an event that it has not read, and the task has leave to stop for that.
func makeWay(ctx context.Context, h *hold.Hold) error {
	if !h.Task.MayYield {
		return nil
	}
	for control, cursor := range map[bool]record.Cursor{false: h.Input, true: h.Control} {
		log, err := h.Store.Log(ctx, control)
		if err != nil {
			return err
		}
		switch last, err := log.Last(ctx, h.Address); {
		case err != nil:
			return fmt.Errorf("look for events: %w", err)
		case last != nil && last.Sequence > cursor.Sequence:
			return errEventCame
		}
	}
	return nil
}

// dropSleeps deletes what a closing session has slept as, but for what may be left of a lost workspace.
func (w *worker) dropSleeps(ctx context.Context, h *hold.Hold) error {
	if w.vault == nil || h.Seed+h.Base+h.Stowing == "" {
		return nil
	}
	h.WriteFence(time.Now(), 0)
	if err := h.Flush(ctx); err != nil {
		return err
	}
	if err := w.vault.Salvage(ctx, h.Address.Tenant, h.AbandonStow()); err != nil {
		return err
	}
	h.SaveChanges()
	if err := h.Flush(ctx); err != nil {
		return err
	}
	w.discardOutgrown(ctx, h)
	return nil
}

// discardOutgrown deletes the snapshots that a session has slept as, and is done with. What it
// misses is the reaper's.
func (w *worker) discardOutgrown(ctx context.Context, h *hold.Hold) {
	if w.vault == nil {
		return
	}
	sleeps, err := w.vault.Sleeps(ctx, h.Address)
	for _, sleep := range sleeps {
		if h.Outgrew(sleep.ID, sleep.Fence) {
			err = errors.Join(err, w.vault.Discard(ctx, h.Address.Tenant, sleep.ID))
		}
	}
	if err != nil {
		zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot delete a snapshot that the session has slept as")
	}
}
