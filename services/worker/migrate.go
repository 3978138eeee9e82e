package worker

import (
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/store"
)

// migrateGap spreads the load on Temporal and the cluster.
const migrateGap = 20 * time.Millisecond

// migrateLifetimes has each session with a lifetime that nobody chose look at its record, which
// drops it. One that this misses does so when that lifetime ends, an hour before its claim expires.
func migrateLifetimes(ctx context.Context, config Config, streams *store.Store) {
	addresses, err := streams.Recorded(ctx)
	for _, address := range addresses {
		if ctx.Err() != nil {
			return
		}
		record, failure := streams.Record(ctx, address)
		if failure == nil && record.MayHaveUnaskedLifetime() {
			failure = config.rouse(ctx, address)
			time.Sleep(migrateGap)
		}
		if failure != nil {
			err = failure
		}
	}
	if err != nil && ctx.Err() == nil {
		zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot migrate every session's lifetime yet")
	}
}
