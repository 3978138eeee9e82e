package worker

import (
	"context"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/services/worker/internal/keeper"
)

// DeleteSpares is for an installation whose last worker has stopped. The next makes them again.
func DeleteSpares(ctx context.Context, config Config) error {
	streams, err := store.Open(ctx, config.NATS)
	if err != nil {
		return err
	}
	return keeper.Clear(ctx, streams, config.Provider)
}
