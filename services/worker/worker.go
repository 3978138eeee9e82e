// Package worker runs each session's workflow and its activities, and the reaper. It is the only
// service that changes sandboxes or talks to their runners.
package worker

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/reach"
	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/vault"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/services/worker/internal/keeper"
	"github.com/lullwake/lullwake/services/worker/internal/provision"
	"github.com/lullwake/lullwake/services/worker/internal/relay"
)

const (
	// cachedWorkflows caps the SDK's cache, so that memory does not grow with the number asleep.
	// One that has fallen out is replayed at its next step, which no command of an awake session waits for.
	cachedWorkflows = 500
	// maxActivities is far above the SDK's default, since each awake session holds one.
	maxActivities = 20_000
	stopTimeout   = 5 * time.Second
	// deadlockTimeout allows for a starved CPU. The workflow itself never computes for long.
	deadlockTimeout = 8 * time.Second
)

func init() {
	// The cache is one for the process, and its size must be set before any worker exists.
	sdkworker.SetStickyWorkflowCacheSize(cachedWorkflows)
	prometheus.MustRegister(vault.Metrics()...)
}

// Config is what a worker runs on.
type Config struct {
	NATS      *nats.Conn
	Temporal  client.Client
	TaskQueue string
	Provider  sandbox.Provider
	Catalog   *catalog.Catalog
	Tuning    Tuning
	Egress    Egress
	// TemporalID is the namespace's, by which a restore of NATS is noticed. Without it, none is.
	TemporalID string
	// FindTemporalID, if set, returns the id that the namespace has now. If that is another, [Run] fails.
	FindTemporalID func(context.Context) (string, error)
	// Bucket keeps the snapshots. It is nil if there is no store for them.
	Bucket bucket.Bucket
	// Direct has runners reached at their pods' addresses, where they can be.
	Direct bool
	// InTouch, if set, reports whether NATS can be used.
	InTouch func() bool
	// CheckCluster, if set, says why the cluster cannot be used. CheckAll must then do so for all that the worker needs.
	CheckCluster, CheckAll func(context.Context) error
	// Ready, if set, is called once the worker takes tasks.
	Ready func()
}

// Egress says where the broker is. Only profiles that have egress or identity need it.
type Egress = provision.Egress

// DefaultEgress returns the settings of a worker that has no broker.
func DefaultEgress() Egress { return Egress{Timeout: 65 * time.Second} }

// Tuning trades load on Temporal and the cluster against the time to recover.
type Tuning struct {
	// FallbackRead is how often a session that waits for its sandbox reads it, in case no
	// watcher reports.
	FallbackRead time.Duration
	// HeartbeatTimeout is how long a dead worker's sessions wait before another takes them.
	HeartbeatTimeout time.Duration
	// StreamTimeout is how long the stream to a runner may be silent before it is opened afresh.
	StreamTimeout time.Duration
	// ContinueAfter is how many signals, timers and results a workflow handles in one run
	// before it continues as new. It also does when Temporal suggests it.
	ContinueAfter int
	// SpareCheck is how often spares are compared with their pods and templates.
	SpareCheck time.Duration
	// ReapInterval is how often the reaper makes a pass. Zero is never.
	ReapInterval time.Duration
	// ReapDryRun has this worker's passes only log what they would do.
	ReapDryRun bool
}

// MinStreamTimeout allows for a late beat of the runner's heart, which beats each second.
const MinStreamTimeout = 3 * time.Second

// DefaultTuning returns the shipped settings.
func DefaultTuning() Tuning {
	return Tuning{
		FallbackRead: 5 * time.Second, HeartbeatTimeout: 20 * time.Second, StreamTimeout: 10 * time.Second,
		ContinueAfter: 500, SpareCheck: 30 * time.Second, ReapInterval: 5 * time.Minute,
	}
}

// worker joins the packages under internal, none of which imports another. It keeps nothing between tasks.
type worker struct {
	Config
	store   *store.Store
	runners *reach.Dialer
	keeper  *keeper.Keeper
	// vault is nil if there is no store for snapshots.
	vault  *vault.Vault
	logger zerolog.Logger
	// stopping is closed when the worker is to stop, so that long tasks can return in good order.
	stopping <-chan struct{}
	// purgeTurns has a semaphore for each tenant.
	purgeTurns sync.Map
	// restoredAt is zero unless NATS has been restored.
	restoredAt time.Time
}

// Run works until ctx ends. Commands that are running then go on in their sandboxes, and the
// next worker picks them up.
func Run(ctx context.Context, config Config) error {
	streams, err := store.OpenAll(ctx, config.NATS)
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	runners := &reach.Dialer{Provider: config.Provider}
	if config.Direct {
		runners.Connect = new(net.Dialer).DialContext
	}
	w := &worker{Config: config, store: streams, vault: newVault(config, streams), runners: runners, stopping: ctx.Done(), logger: *zerolog.Ctx(ctx)}
	if err := w.findRestore(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	if w.keepTenants(ctx, &background); ctx.Err() != nil {
		return nil
	}
	w.keeper = keeper.New(keeper.Config{Store: streams, Catalog: config.Catalog, Provider: config.Provider, Runners: runners, Interval: config.Tuning.SpareCheck})
	background.Go(func() { w.keeper.Run(ctx) })
	stopRelay, err := relay.Start(ctx, relay.Config{NATS: config.NATS, Store: streams, Runners: runners})
	if err != nil {
		return err
	}
	defer stopRelay()
	if err := streams.OnTrial(ctx, w.tryBucket); err != nil {
		return err
	}

	var standing standing
	if config.CheckCluster != nil {
		background.Go(func() { standing.keep(ctx, config, clusterCheck) })
	}
	tuner, err := newTuner(config, &standing)
	if err != nil {
		return err
	}
	fatal := make(chan error, 1)
	poller := sdkworker.New(config.Temporal, config.TaskQueue, sdkworker.Options{
		Tuner:                    tuner,
		WorkerStopTimeout:        stopTimeout,
		DeadlockDetectionTimeout: deadlockTimeout,
		OnFatalError:             func(err error) { fatal <- err },
	})
	register(poller, w)
	if err := poller.Start(); err != nil {
		return fmt.Errorf("start the Temporal worker: %w", err)
	}
	defer poller.Stop()
	background.Go(func() { keepSchedule(ctx, config) })
	background.Go(func() { w.migrateLifetimes(ctx) })
	if config.Tuning.ReapInterval > 0 && !config.Tuning.ReapDryRun {
		background.Go(func() { w.succeedTerminated(ctx) })
	}
	replaced := make(chan struct{})
	if config.FindTemporalID != nil {
		background.Go(func() {
			if w.awaitNewNamespace(ctx) {
				close(replaced)
			}
		})
	}
	if config.Ready != nil {
		config.Ready()
	}
	select {
	case <-ctx.Done():
		return nil
	case <-replaced:
		stop()
		return errNewNamespace
	case err := <-fatal:
		return fmt.Errorf("the Temporal worker stopped: %w", err)
	}
}

func newVault(config Config, streams *store.Store) *vault.Vault {
	if config.Bucket == nil {
		return nil
	}
	budget := func(tenant string) int64 { return config.Catalog.Quota(tenant).SnapshotBudget() }
	return vault.New(vault.NewCatalog(vault.Patient(streams.Snapshots())), config.Bucket, vault.Options{Budget: budget})
}

func register(registry sdkworker.Registry, w *worker) {
	registry.RegisterWorkflowWithOptions(sessionWorkflow, workflow.RegisterOptions{Name: ring.WorkflowType})
	for _, kind := range signals.TaskKinds() {
		registry.RegisterActivityWithOptions(w.runTask, activity.RegisterOptions{Name: string(kind)})
	}
	registry.RegisterActivityWithOptions(w.nudge, activity.RegisterOptions{Name: nudgeActivity})
	registry.RegisterWorkflowWithOptions(reaperWorkflow, workflow.RegisterOptions{Name: reaperWorkflowType})
	registry.RegisterActivityWithOptions(w.reapOnSchedule, activity.RegisterOptions{Name: reapActivity})
}
