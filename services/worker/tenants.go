package worker

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/retry"
	"github.com/lullwake/lullwake/internal/store"
)

const (
	// fitInterval is how soon the object stores follow a change in ingest's settings.
	fitInterval = 15 * time.Second
	// meterWait bounds how long the first count of large streams holds up a worker's start.
	meterWait = 5 * time.Second
)

func tenantsOf(catalog *catalog.Catalog) map[string]store.Tenant {
	tenants := map[string]store.Tenant{}
	for _, name := range catalog.Tenants() {
		sizes := api.FileSizes{}
		for _, profile := range catalog.Profiles(name) {
			sizes[profile.Name] = profile.MaxFileSize
		}
		tenants[name] = store.Tenant{Quota: catalog.Quota(name).Storage, FileSizes: sizes}
	}
	return tenants
}

// fitTenants only logs what NATS refuses for good, since sessions work without large files.
func fitTenants(ctx context.Context, catalog *catalog.Catalog, streams *store.Store) {
	hold.ZeroMetrics(catalog.Tenants())
	err := store.Await(ctx, "the object stores", func() error { return streams.FitObjects(ctx, tenantsOf(catalog)) })
	if err != nil && ctx.Err() == nil {
		zerolog.Ctx(ctx).Error().Err(err).Msg("a tenant lacks its room for large files")
	}
}

// keepTenants sets the tenants up and starts to hold them to their budgets. Until ctx ends, it
// goes on with both in the background.
func keepTenants(ctx context.Context, background *sync.WaitGroup, catalog *catalog.Catalog, streams *store.Store) {
	changed := catalog.Changed()
	fitTenants(ctx, catalog, streams)
	meter, measured := streams.Meter(func() map[string]store.Tenant { return tenantsOf(catalog) }), make(chan struct{})
	background.Go(func() {
		if err := meter.Run(ctx, sync.OnceFunc(func() { close(measured) })); err != nil {
			zerolog.Ctx(ctx).Error().Err(err).Msg("cannot measure the tenants' storage")
		}
	})
	background.Go(func() {
		// An ingest that starts beside the worker may be about to change the settings, so it looks sooner at first.
		for pauses := retry.Doubling(time.Second/2, fitInterval); ctx.Err() == nil; {
			select {
			case <-changed:
			case <-time.After(pauses.NextBackOff()):
			case <-ctx.Done():
			}
			changed = catalog.Changed()
			meter.Review()
			fitTenants(ctx, catalog, streams)
		}
	})
	select {
	case <-measured:
	case <-time.After(meterWait):
	}
}
