package worker

import (
	"cmp"
	"context"
	"time"

	"github.com/rs/zerolog"
)

// migrateGap spreads the load on Temporal and the cluster.
const migrateGap = 20 * time.Millisecond

// migrateLifetimes has each session with a lifetime that nobody chose look at its record, which
// drops it. One that this misses does so when that lifetime ends, an hour before its claim expires.
func (w *worker) migrateLifetimes(ctx context.Context) {
	addresses, err := w.store.Recorded(ctx)
	for _, address := range addresses {
		if ctx.Err() != nil {
			return
		}
		record, failure := w.store.Record(ctx, address)
		if failure == nil && record.MayHaveUnaskedLifetime() {
			failure = w.Rouse(ctx, address)
			time.Sleep(migrateGap)
		}
		err = cmp.Or(failure, err)
	}
	if err != nil && ctx.Err() == nil {
		zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot migrate every session's lifetime yet")
	}
}
