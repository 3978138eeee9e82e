// Package ingest rings a session's workflow for each event that arrives, dead-letters what is
// not an event, and answers clients' requests for status, lists and replay.
//
// It decides only what depends on a message's subject and bytes, and holds nothing that NATS
// lacks, so any number of replicas may share its consumers.
package ingest

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/ingest/internal/census"
)

// Config is what ingest runs on.
type Config struct {
	NATS      *nats.Conn
	Temporal  client.Client
	TaskQueue string
	Streams   store.Settings
	// Metrics, if set, gets those of the whole installation.
	Metrics prometheus.Registerer
	// Ready, if set, is called once the streams exist and requests are answered.
	Ready func()
}

// Run sets up the streams and serves until ctx ends.
func Run(ctx context.Context, config Config) error {
	streams, err := store.Setup(ctx, config.NATS, config.Streams)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	known := census.New(streams)
	stopAnswering, err := answerRequests(ctx, config.NATS, streams, known)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer stopAnswering()
	if config.Metrics != nil {
		if err := config.Metrics.Register(&collector{ctx: ctx, streams: streams, census: known}); err != nil {
			return err
		}
	}

	ring := func(ctx context.Context, address events.Address, bell signals.Doorbell) error {
		return ring.Ring(ctx, config.Temporal, config.TaskQueue, address, bell)
	}
	group, groupCtx := errgroup.WithContext(ctx)
	for _, control := range []bool{false, true} {
		group.Go(func() error {
			for groupCtx.Err() == nil {
				if err := consume(groupCtx, streams, control, ring, whileAwake(streams, config.Streams.AckWait)); err != nil {
					return err
				}
				// The consumer ended by itself, so someone has deleted it or its stream.
				if _, err := store.Setup(groupCtx, config.NATS, config.Streams); err != nil {
					return err
				}
			}
			return nil
		})
	}
	group.Go(func() error { return keepStreams(groupCtx, config, streams) })
	group.Go(func() error {
		known.Run(groupCtx)
		return nil
	})
	if config.Ready != nil {
		config.Ready()
	}
	return unlessStopped(ctx, group.Wait())
}

// streamCheck is how long a deleted stream or bucket may hold every session up.
const streamCheck = 2 * time.Second

func keepStreams(ctx context.Context, config Config, streams *store.Store) error {
	for range await.Ticks(ctx, streamCheck) {
		if missing, err := streams.Missing(ctx); err == nil && len(missing) > 0 {
			zerolog.Ctx(ctx).Warn().Strs("streams", missing).Msg("streams are gone; making them again, empty")
			if _, err := store.Setup(ctx, config.NATS, config.Streams); err != nil {
				return err
			}
		}
	}
	return nil
}

func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
