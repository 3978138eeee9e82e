package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/dev/connection"
	"github.com/lullwake/lullwake/internal/dev/temporal"
	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/internal/service/provider"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/services/gateway"
	"github.com/lullwake/lullwake/services/ingest"
	"github.com/lullwake/lullwake/services/watcher"
	"github.com/lullwake/lullwake/services/worker"
)

const (
	// gatewayGrace is short because the services that a request waits for are stopping too.
	gatewayGrace  = time.Second
	healthTimeout = 3 * time.Second
)

// serve runs the services until ctx ends or one fails. While all serve, connection.json exists.
func (d *dev) serve(ctx context.Context) (err error) {
	if d.nats, err = (&service.NATS{URL: d.info.NATSURL, Name: "lullwake dev"}).Connect(ctx); err != nil {
		return err
	}
	defer d.nats.Close()
	if d.client, err = (&service.Temporal{Address: d.temporal.Address(), Namespace: temporal.Namespace}).Connect(ctx); err != nil {
		return err
	}
	defer d.client.Close()

	services := map[string]service.Run{"ingest": d.runIngest, "worker": d.runWorker, "watcher": d.runWatcher, "broker": d.runBroker, "gateway": d.runGateway}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		// Whoever has just edited the profile file is looking at the terminal, not the log.
		d.catalog.Follow(zerolog.Ctx(ctx).Output(io.MultiWriter(d.log, zerolog.ConsoleWriter{Out: d.Out, NoColor: true})).WithContext(ctx))
		return nil
	})
	ready := make(chan struct{}, len(services))
	for name, run := range services {
		group.Go(func() error {
			log := zerolog.Ctx(ctx).With().Str("service", name).Logger()
			if err := run(log.WithContext(ctx), sync.OnceFunc(func() { ready <- struct{}{} })); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return nil
		})
	}
	group.Go(func() error {
		for range services {
			select {
			case <-ready:
			case <-ctx.Done():
				return nil
			}
		}
		d.serving.Store(true)
		defer d.serving.Store(false)
		if err := connection.Write(d.folder.dir, d.info); err != nil {
			return err
		}
		d.greet()
		<-ctx.Done()
		fmt.Fprintln(d.Out, "Stopping. Sessions and their files are kept.")
		return connection.Remove(d.folder.dir)
	})
	return group.Wait()
}

func (d *dev) runIngest(ctx context.Context, ready func()) error {
	return ingest.Run(ctx, ingest.Config{NATS: d.nats, Temporal: d.client, TaskQueue: ring.DefaultTaskQueue, Streams: store.DefaultSettings(), Ready: ready})
}

func (d *dev) runWorker(ctx context.Context, ready func()) error {
	tuning := worker.DefaultTuning()
	tuning.HeartbeatTimeout = heartbeatTimeout
	config := worker.Config{
		NATS: d.nats, Temporal: d.client, TaskQueue: ring.DefaultTaskQueue,
		Provider: d.sandboxes, Catalog: d.catalog, Bucket: d.bucket, Tuning: tuning, Egress: d.egress(), Ready: ready,
	}
	if err := worker.Run(ctx, config); err != nil {
		return err
	}
	// With no worker to keep them, they would only hold their pods.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), healthTimeout)
	defer cancel()
	if err := worker.DeleteSpares(ctx, config); err != nil {
		zerolog.Ctx(ctx).Warn().Err(err).Msg("some spares are left for the next start")
	}
	return nil
}

func (d *dev) runWatcher(ctx context.Context, ready func()) error {
	return watcher.Run(ctx, watcher.Config{Temporal: d.client, Provider: d.sandboxes, Ready: ready})
}

func (d *dev) runGateway(ctx context.Context, ready func()) error {
	c := gateway.Config{
		Listener: d.web, NATS: d.nats, NATSURL: d.info.NATSURL, Catalog: d.catalog,
		Tokens: map[string]string{d.info.Token: catalog.DefaultName},
		// Whoever has this password can do everything already, and it outlasts a restart.
		Secrets: []string{d.folder.NATSPassword},
		Local:   d.Provider == provider.Local,
		Hosts:   []string{"127.0.0.1", "localhost"},
		Limits:  gateway.DefaultLimits(), CORSOrigins: d.CORSOrigins, FrameOrigins: d.FrameOrigins, Check: d.health, Ready: ready,
	}
	c.Limits.ShutdownGrace = gatewayGrace
	if err := c.Ports.Set("http://*." + d.portsDomain()); err != nil {
		return err
	}
	return gateway.Run(ctx, c)
}

// health asks both servers, through the services' own connections.
func (d *dev) health(ctx context.Context) error {
	if !d.serving.Load() {
		return errors.New("starting or stopping")
	}
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	if err := d.nats.FlushWithContext(ctx); err != nil {
		return fmt.Errorf("NATS: %w", err)
	}
	if _, err := d.client.CheckHealth(ctx, nil); err != nil {
		return fmt.Errorf("Temporal: %w", err)
	}
	return nil
}
