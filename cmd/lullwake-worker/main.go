// Command lullwake-worker runs the sessions' workflows and their sandboxes. With the argument
// reap, it makes one pass of the reaper and exits. With nats-password, garage-key or garage-setup,
// it readies the servers that come with the manifests.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/heap"
	"github.com/lullwake/lullwake/internal/reach"
	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/internal/service/provider"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/services/worker"
)

var subcommands = map[string]func(*service.Flags) service.Run{
	"reap": declareReap, "nats-password": declareNATSPassword, "garage-key": declareGarageKey, "garage-setup": declareGarageSetup,
}

func main() {
	heap.Relax()
	name, declare := "worker", declare
	if len(os.Args) > 1 && subcommands[os.Args[1]] != nil {
		name, declare = "worker "+os.Args[1], subcommands[os.Args[1]]
		os.Args = slices.Delete(os.Args, 1, 2)
	}
	service.Main(name, declare)
}

func declare(f *service.Flags) service.Run {
	s, tuning := declareShared(f), worker.DefaultTuning()
	egress := declareEgress(f)
	f.Var(service.Duration(&s.base.IdleTimeout, 0), "idle-timeout", "the idle timeout of profiles that name none; 0 is off")
	f.Var(service.Duration(&tuning.FallbackRead, 100*time.Millisecond), "fallback-read",
		"how often a session that waits for its sandbox reads it, in case no watcher reports")
	f.Var(service.Duration(&tuning.HeartbeatTimeout, time.Second), "heartbeat-timeout",
		"how long a worker may be silent before another takes over its sessions")
	f.Var(service.Duration(&tuning.StreamTimeout, worker.MinStreamTimeout), "stream-timeout",
		"how long the stream to a runner may be silent before it is opened afresh")
	way := reach.Exec
	f.Var(service.Choice(&way, reach.Direct, reach.Exec), "runner-link",
		"direct tries each pod's own address, which is far faster, and uses pods/exec where that fails. It is for a worker inside the cluster")
	f.Var(service.Number(&tuning.ContinueAfter, 0, math.MaxInt32), "continue-after",
		"signals, timers and results that a workflow handles before it continues as new")
	f.Var(service.Duration(&tuning.SpareCheck, time.Second), "spare-check",
		"how often spares are checked for a lost pod or a changed template, and how soon a dead worker's are seen to")
	f.Var(service.Duration(&tuning.ReapInterval, 0), "reap-interval",
		"how often the reaper makes a pass; with 0 it makes none, and terminated workflows get no successor. For one pass by hand, see lullwake-worker reap --help")
	f.BoolVar(&tuning.ReapDryRun, "reap-dry-run", false, "have the reaper only log what it would do, and give terminated workflows no successor")
	f.Check(func() error {
		if tuning.ReapInterval != 0 && tuning.ReapInterval < time.Second {
			return fmt.Errorf("%s must be 0 or at least 1s", service.Setting("reap-interval"))
		}
		return nil
	})

	return func(ctx context.Context, ready func()) error {
		return s.connected(ctx, func(c worker.Config) error {
			if err := s.enrol(ctx, c.NATS); err != nil {
				return err
			}
			egress.KeysOnly = s.sandboxes.Kind == provider.Local
			c.Tuning, c.Egress, c.Direct, c.Ready = tuning, *egress, way == reach.Direct, ready
			c.CheckCluster, c.CheckAll = s.sandboxes.CheckCluster, service.Ready
			return worker.Run(ctx, c)
		})
	}
}

func declareReap(f *service.Flags) service.Run {
	s := declareShared(f)
	var options worker.ReapOptions
	f.BoolVar(&options.DryRun, "dry-run", false, "only print what would be done")
	f.BoolVar(&options.DeleteUnaccounted, "delete-unaccounted", false,
		"also delete this installation's sandboxes that no record accounts for, with their workspaces")

	return func(ctx context.Context, _ func()) error {
		return s.connected(ctx, func(c worker.Config) error { return worker.Reap(ctx, c, options, os.Stdout) })
	}
}

// shared are the settings that say which installation to work on.
type shared struct {
	nats      *service.NATS
	temporal  *service.Temporal
	sandboxes *provider.Settings
	taskQueue string
	base      catalog.Profile
	bucket    bucket.Bucket
}

func declareShared(f *service.Flags) *shared {
	s := &shared{
		nats: service.NATSFlags(f), temporal: service.TemporalFlags(f), sandboxes: provider.Flags(f),
		taskQueue: ring.DefaultTaskQueue, base: catalog.DefaultProfile(),
	}
	f.Required(&s.taskQueue, "task-queue", "the Temporal task queue of the sessions' workflows")
	snapshotURL := f.String("snapshot-url", "", "where snapshots are kept: "+bucket.Help)
	f.Check(func() (err error) {
		if *snapshotURL == "" {
			return nil
		}
		if s.bucket, err = bucket.Open(*snapshotURL); err != nil {
			return fmt.Errorf("%s: %w", service.Setting("snapshot-url"), err)
		}
		return nil
	})
	return s
}

func (s *shared) connected(ctx context.Context, run func(worker.Config) error) (err error) {
	c := worker.Config{TaskQueue: s.taskQueue, Bucket: s.bucket, InTouch: s.nats.InTouch}
	if c.Provider, c.Catalog, err = s.sandboxes.Open(ctx, s.base); err != nil {
		return err
	}
	if c.NATS, err = s.nats.Connect(ctx); err != nil {
		return err
	}
	defer c.NATS.Close()
	if c.Temporal, err = s.temporal.Connect(ctx); err != nil {
		return err
	}
	defer c.Temporal.Close()
	c.TemporalID = s.temporal.NamespaceID
	c.FindTemporalID = func(ctx context.Context) (string, error) { return s.temporal.FindNamespace(ctx, c.Temporal) }
	return run(c)
}

// enrol refuses to start with less than the installation's workers had before.
func (s *shared) enrol(ctx context.Context, conn *nats.Conn) error {
	streams, err := store.Open(ctx, conn)
	if err != nil {
		return err
	}
	given := store.Installation{Sandboxes: "--provider " + s.sandboxes.Kind, HasProfileFile: s.sandboxes.ConfigFile != ""}
	if s.sandboxes.Kind == provider.Kubernetes {
		given.Sandboxes += " --installation " + s.sandboxes.Installation
	}
	var refusal error
	err = store.Await(ctx, "the installation's settings", func() error {
		if refusal = streams.Enrol(ctx, given); errors.As(refusal, new(*store.SettingsError)) {
			return nil
		}
		return refusal
	})
	return cmp.Or(err, refusal)
}
