package dev

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"sync"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/dev/connection"
	"github.com/lullwake/lullwake/internal/dev/temporal"
	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/services/ingest"
	"github.com/lullwake/lullwake/services/watcher"
	"github.com/lullwake/lullwake/services/worker"
)

// serve runs the services until ctx ends or one fails. While all serve, connection.json exists.
func (d *dev) serve(ctx context.Context) error {
	conn, err := (&service.NATS{URL: d.info.NATSURL, Name: "lullwake dev"}).Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	client, err := (&service.Temporal{Address: d.temporal.Address(), Namespace: temporal.Namespace}).Connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()

	services := map[string]service.Run{
		"ingest": func(ctx context.Context, ready func()) error {
			return ingest.Run(ctx, ingest.Config{
				NATS: conn, Temporal: client, TaskQueue: ring.DefaultTaskQueue,
				Streams: store.DefaultSettings(), Ready: ready,
			})
		},
		"worker": func(ctx context.Context, ready func()) error {
			tuning := worker.DefaultTuning()
			tuning.HeartbeatTimeout = heartbeatTimeout
			return worker.Run(ctx, worker.Config{
				NATS: conn, Temporal: client, TaskQueue: ring.DefaultTaskQueue,
				Provider: d.sandboxes, Catalog: d.catalog, Tuning: tuning, Egress: d.egress(), Ready: ready,
			})
		},
		"watcher": func(ctx context.Context, ready func()) error {
			return watcher.Run(ctx, watcher.Config{Temporal: client, Provider: d.sandboxes, Ready: ready})
		},
		"broker":  func(ctx context.Context, ready func()) error { return d.runBroker(ctx, conn, ready) },
		"gateway": func(ctx context.Context, ready func()) error { return d.runGateway(ctx, conn, ready) },
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		d.follow(ctx)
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
		d.serving.Store(&connections{nats: conn, temporal: client})
		defer d.serving.Store(nil)
		if err := connection.Write(d.folder.dir, d.connectionInfo()); err != nil {
			return err
		}
		d.greet()
		<-ctx.Done()
		fmt.Fprintln(d.Out, "Stopping. Sessions and their files are kept.")
		return connection.Remove(d.folder.dir)
	})
	return group.Wait()
}

func (d *dev) connectionInfo() connection.Info {
	info := d.info
	info.TemporalAddress, info.Provider, info.ConfigFile = d.temporal.Address(), d.Provider, d.ConfigFile
	if files := filepath.SplitList(d.settings.values[kubeconfigSetting]); len(files) == 1 {
		info.Kubeconfig = files[0]
	}
	return info
}

// follow reloads the profile file. Whoever has just edited it is looking at the terminal, not the log.
func (d *dev) follow(ctx context.Context) {
	d.catalog.Follow(zerolog.Ctx(ctx).Output(io.MultiWriter(d.log, zerolog.ConsoleWriter{Out: d.Out, NoColor: true})).WithContext(ctx))
}
