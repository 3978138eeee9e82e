package worker

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/store"
)

// namespaceCheck is the time between looks at the Temporal namespace's id, and what each has for an answer.
const namespaceCheck = 3 * time.Second

var errNewNamespace = errors.New("the Temporal namespace has been made anew, which counts as a restore of NATS: start the worker again")

// findRestore comes before any task or tunnel, so that none goes by what a backup has brought back.
func (w *worker) findRestore(ctx context.Context) error {
	return store.Await(ctx, "the record of restores", func() (err error) {
		if w.TemporalID != "" {
			restored, err := w.store.Pair(ctx, w.TemporalID)
			if err != nil {
				return err
			}
			if restored {
				w.logger.Warn().Msg("the Temporal namespace is new, as after a restore of NATS: lasting links have ended, and timers that close sessions are relaxed")
			}
		}
		w.restoredAt, err = w.store.RestoredAt(ctx)
		return err
	})
}

// awaitNewNamespace returns false once ctx ends. A worker that went on in a new namespace would leave
// the restore to be found at some later start, when it would undo all that has been asked for since.
func (w *worker) awaitNewNamespace(ctx context.Context) bool {
	for range await.Ticks(ctx, namespaceCheck) {
		asking, cancel := context.WithTimeout(ctx, namespaceCheck)
		id, err := w.FindTemporalID(asking)
		cancel()
		if err == nil && id != w.TemporalID {
			return true
		}
	}
	return false
}

func (w *worker) noteRestore(ctx context.Context, h *hold.Hold) {
	if w.restoredAt.IsZero() {
		return
	}
	status, _ := h.Status(h.Address)
	if h.NoteRestore(w.restoredAt, time.Now(), inbox.TimersOf(h.Resolve())) {
		zerolog.Ctx(ctx).Warn().Stringer("maxLifetime", status.MaxLifetime).Stringer("maxAsleep", status.MaxAsleep).Any("deadline", status.Deadline).
			Msg("relaxed these timers, which a backup may have brought back")
	}
}
