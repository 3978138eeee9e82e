package worker

import (
	"context"
	"fmt"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/config"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/services/worker/internal/task"
)

func ensureTenants(ctx context.Context, catalog *config.Catalog, streams *store.Store) error {
	task.ZeroMetrics(catalog.Tenants())
	for _, tenant := range catalog.Tenants() {
		err := store.Await(ctx, "the object store of tenant "+tenant, func() error { return streams.EnsureObjects(ctx, tenant) })
		if err != nil {
			return fmt.Errorf("set up the object store of tenant %s: %w", tenant, err)
		}
	}
	return nil
}

// followTenants sets up the tenants that are added while the worker runs.
func followTenants(ctx context.Context, catalog *config.Catalog, streams *store.Store) {
	for ctx.Err() == nil {
		changed := catalog.Changed()
		if err := ensureTenants(ctx, catalog, streams); err != nil && ctx.Err() == nil {
			zerolog.Ctx(ctx).Error().Err(err).Msg("a tenant cannot move large files")
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
