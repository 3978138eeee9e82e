// Package keeper makes, checks and deletes spares, as each stock's plan says. Every worker runs one.
package keeper

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/rs/zerolog"
	"k8s.io/client-go/util/workqueue"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/reach"
	"github.com/lullwake/lullwake/internal/session/spares"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// storeRetry is the pause after NATS has failed.
const storeRetry = time.Second

var (
	ready  = gauge("lullwake_spares_ready", "Spares that a new session could take, as this worker last read.")
	wanted = gauge("lullwake_spares_wanted", "Spares that the profile asks for, within the tenant's quotas.")
)

func gauge(name, help string) *prometheus.GaugeVec {
	return promauto.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"tenant", "profile"})
}

// Config is what a keeper works on.
type Config struct {
	Store    *store.Store
	Catalog  *catalog.Catalog
	Provider sandbox.Provider
	Runners  *reach.Dialer
	// Interval is that of each [spares.Order].
	Interval time.Duration
}

// Keeper tends the stocks that the catalog asks for, and those that it no longer does.
type Keeper struct {
	Config
	due    workqueue.TypedDelayingInterface[spares.Key]
	chores sync.WaitGroup
	// checking has spares checked one at a time, which leaves the cluster's attention to sessions.
	checking sync.Mutex
}

// New returns a keeper, which must be run.
func New(config Config) *Keeper {
	return &Keeper{Config: config, due: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[spares.Key]{})}
}

// Took says that a session of this worker has taken a spare. Should the worker die, the others see
// that within their interval.
func (k *Keeper) Took(key spares.Key) { k.due.AddAfter(key, spares.Lull) }

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	defer k.chores.Wait()
	k.chores.Go(func() {
		defer k.due.ShutDown()
		if _, assigns := k.Provider.(sandbox.Assigner); assigns {
			k.survey(ctx)
		}
	})
	for key, stopped := k.due.Get(); !stopped; key, stopped = k.due.Get() {
		if err := k.tend(ctx, key); err != nil && ctx.Err() == nil {
			logger(ctx, key).Warn().Err(err).Msg("cannot keep the spares; retrying")
			k.due.AddAfter(key, storeRetry)
		}
		k.due.Done(key)
	}
}

// survey has every stock tended at each interval, and whenever the catalog changes.
func (k *Keeper) survey(ctx context.Context) {
	for ctx.Err() == nil {
		changed := k.Catalog.Changed()
		stored, _ := k.Store.Stocks(ctx) // Those that it misses wait for the next survey.
		for _, key := range append(spares.Ordered(k.Catalog), stored...) {
			k.due.Add(key)
		}
		select {
		case <-changed:
		case <-time.After(k.Interval):
		case <-ctx.Done():
		}
	}
}

func (k *Keeper) tend(ctx context.Context, key spares.Key) error {
	order := spares.OrderFor(k.Catalog, key, k.Interval)
	var chores []spares.Spare
	stock, err := k.Store.EditStock(ctx, key, func(stock *spares.Stock) {
		if chores = nil; !stock.Done(order) {
			chores = stock.Plan(time.Now().UTC(), order, rand.Text)
		}
	})
	if err != nil {
		return err
	}
	if stock.Done(order) {
		ready.DeleteLabelValues(key.Tenant, key.Profile)
		wanted.DeleteLabelValues(key.Tenant, key.Profile)
		return k.Store.DeleteStock(ctx, stock)
	}
	ready.WithLabelValues(key.Tenant, key.Profile).Set(float64(stock.Count(spares.Ready)))
	wanted.WithLabelValues(key.Tenant, key.Profile).Set(float64(order.Count))
	for _, chore := range chores {
		k.chores.Go(func() { k.report(ctx, key, order, chore, k.do(ctx, order, chore)) })
	}
	k.due.AddAfter(key, time.Until(stock.WakeAt(order)))
	return nil
}

// report may fail: the chore then comes due again.
func (k *Keeper) report(ctx context.Context, key spares.Key, order spares.Order, chore spares.Spare, found spares.Finding) {
	var why string
	_, err := k.Store.EditStock(ctx, key, func(stock *spares.Stock) { why = stock.Report(time.Now().UTC(), order, chore, found) })
	switch {
	case err != nil:
	case why != "":
		logger(ctx, key).Warn().Str("cause", why).Msg("replacing a spare")
	case found.Failure != "":
		logger(ctx, key).Warn().Str("cause", found.Failure).Str("stage", string(chore.Stage)).Msg("cannot see to a spare; retrying")
	}
	k.due.Add(key)
}

func logger(ctx context.Context, key spares.Key) *zerolog.Logger {
	return new(zerolog.Ctx(ctx).With().Str("tenant", key.Tenant).Str("profile", key.Profile).Logger())
}

// Clear deletes every spare. It is for an installation whose last worker has stopped.
func Clear(ctx context.Context, streams *store.Store, provider sandbox.Provider) error {
	keys, failures := streams.Stocks(ctx)
	for _, key := range keys {
		stock, err := streams.Stock(ctx, key)
		for _, spare := range stock.Spares {
			_, failure := provider.Delete(ctx, spare.Sandbox.Ref)
			err = errors.Join(err, failure)
		}
		if err == nil {
			err = streams.DeleteStock(ctx, stock)
		}
		failures = errors.Join(failures, err)
	}
	return failures
}
