package worker

import (
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/store"
)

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

func (w *worker) noteRestore(ctx context.Context, h *hold.Hold) {
	if w.restoredAt.IsZero() {
		return
	}
	status, _ := h.Status(h.Address)
	if limits := h.Resolve().Limits; h.NoteRestore(w.restoredAt, time.Now(), limits.MaxLifetime, limits.MaxAsleep) {
		zerolog.Ctx(ctx).Warn().Stringer("maxLifetime", status.MaxLifetime).Stringer("maxAsleep", status.MaxAsleep).Any("deadline", status.Deadline).
			Msg("relaxed these timers, which a backup may have brought back")
	}
}
