// Command lullwake-ingest tells each session's workflow of its events and answers clients' reads.
package main

import (
	"context"
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/services/ingest"
)

func main() { service.Main("ingest", declare) }

func declare(f *service.Flags) service.Run {
	nats, temporal := service.NATSFlags(f), service.TemporalFlags(f)
	c := ingest.Config{TaskQueue: ring.DefaultTaskQueue, Streams: store.DefaultSettings(), Metrics: prometheus.DefaultRegisterer}
	f.Required(&c.TaskQueue, "task-queue", "the Temporal task queue of the workers")
	f.Var(service.Number(&c.Streams.Replicas, 1, 5), "replicas", "copies of each stream and bucket"+kept("1"))
	f.Var(service.Number(&c.Streams.MaxQueued, 1, math.MaxInt32), "max-queued", "the most events stored for one session"+kept("10000"))
	f.Var(service.Duration(&c.Streams.AckWait, time.Second), "ack-wait", "how long the events that a dead ingest held wait for another")
	f.Var(service.Size(&c.Streams.Storage, store.MinStorage), "storage", "how much JetStream storage each copy may use, such as 8Gi"+kept("half or more of what NATS allows"))
	f.Var(service.Duration(&c.Streams.Retention, 0), "retention", "how long output, dead letters and objects are kept; 0 is for ever"+kept("7d"))
	f.Var(service.Duration(&c.Streams.AuditRetention, 0), "audit-retention", "how long entries of the audit record are kept; 0 is for ever"+kept("90d"))
	f.Var(service.Duration(&c.Streams.UsageRetention, 0), "usage-retention", "how long usage is kept; 0 is for ever"+kept("400d"))
	for _, name := range []string{"retention", "audit-retention", "usage-retention"} {
		f.Lookup(name).DefValue = ""
	}

	return func(ctx context.Context, ready func()) (err error) {
		if c.NATS, err = nats.Connect(ctx); err != nil {
			return err
		}
		defer c.NATS.Close()
		if c.Temporal, err = temporal.Connect(ctx); err != nil {
			return err
		}
		defer c.Temporal.Close()
		c.Ready = ready
		return ingest.Run(ctx, c)
	}
}

// kept describes the default of a setting that the streams remember.
func kept(first string) string { return " (default: as the streams have it, at first " + first + ")" }
