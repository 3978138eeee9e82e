// Command lullwake-worker runs the sessions' workflows and their sandboxes.
package main

import (
	"context"
	"math"
	"time"

	"github.com/lullwake/lullwake/internal/config"
	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/internal/service/provider"
	"github.com/lullwake/lullwake/internal/signals"
	"github.com/lullwake/lullwake/services/worker"
)

func main() { service.Main("worker", declare) }

func declare(f *service.Flags) service.Run {
	nats, temporal, sandboxes := service.NATSFlags(f), service.TemporalFlags(f), provider.Flags(f)
	c := worker.Config{TaskQueue: signals.DefaultTaskQueue, Tuning: worker.DefaultTuning()}
	base := config.DefaultProfile()
	f.Required(&c.TaskQueue, "task-queue", "the Temporal task queue to serve")
	f.Var(service.Duration(&base.IdleTimeout, 0), "idle-timeout", "the idle timeout of profiles that name none; 0 is off")
	f.Var(service.Duration(&c.Tuning.FallbackRead, 100*time.Millisecond), "fallback-read",
		"how often a session that waits for its sandbox reads it, in case no watcher reports")
	f.Var(service.Duration(&c.Tuning.HeartbeatTimeout, time.Second), "heartbeat-timeout",
		"how long a worker may be silent before another takes over its sessions")
	f.Var(service.Number(&c.Tuning.ContinueAfter, 0, math.MaxInt32), "continue-after",
		"signals, timers and results that a workflow handles before it continues as new")

	return func(ctx context.Context, ready func()) (err error) {
		if c.Provider, c.Catalog, err = sandboxes.Open(ctx, base); err != nil {
			return err
		}
		if c.NATS, err = nats.Connect(ctx); err != nil {
			return err
		}
		defer c.NATS.Close()
		if c.Temporal, err = temporal.Connect(ctx); err != nil {
			return err
		}
		defer c.Temporal.Close()
		c.Ready = ready
		return worker.Run(ctx, c)
	}
}
