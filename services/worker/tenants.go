package worker

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/api"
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

func (w *worker) tenants() map[string]store.Tenant {
	tenants := map[string]store.Tenant{}
	for _, name := range w.Catalog.Tenants() {
		sizes := api.FileSizes{}
		for _, profile := range w.Catalog.Profiles(name) {
			sizes[profile.Name] = profile.MaxFileSize
		}
		tenants[name] = store.Tenant{Quota: w.Catalog.Quota(name).Storage, FileSizes: sizes}
	}
	return tenants
}

// fitTenants only logs what NATS refuses for good, since sessions work without large files.
func (w *worker) fitTenants(ctx context.Context) {
	hold.ZeroMetrics(w.Catalog.Tenants())
	err := store.Await(ctx, "the object stores", func() error { return w.store.FitObjects(ctx, w.tenants()) })
	if err != nil && ctx.Err() == nil {
		zerolog.Ctx(ctx).Error().Err(err).Msg("a tenant lacks its room for large files")
	}
	err = store.Await(ctx, "the audit streams", func() error { return w.store.FitAudit(ctx, w.tenants()) })
	if err != nil && ctx.Err() == nil {
		zerolog.Ctx(ctx).Error().Err(err).Msg("a tenant lacks its room for the audit record")
	}
}

// keepTenants sets the tenants up and starts to hold them to their budgets. Until ctx ends, it
// goes on with both in the background.
func (w *worker) keepTenants(ctx context.Context, background *sync.WaitGroup) {
	changed := w.Catalog.Changed()
	w.fitTenants(ctx)
	meter, measured := w.store.Meter(w.tenants), make(chan struct{})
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
			changed = w.Catalog.Changed()
			meter.Review()
			w.fitTenants(ctx)
		}
	})
	select {
	case <-measured:
	case <-time.After(meterWait):
	}
}
