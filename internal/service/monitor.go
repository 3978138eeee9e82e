package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"
)

const (
	// checkTimeout keeps an answer to /readyz within a probe's time.
	checkTimeout   = 2 * time.Second
	monitorTimeout = 30 * time.Second
)

// Check asks a dependency whether it can be used now.
type Check func(context.Context) error

// monitor knows whether its service is ready, and serves /livez, /readyz and /metrics.
type monitor struct {
	started  atomic.Bool
	stopping <-chan struct{}

	mu           sync.Mutex
	dependencies []*dependency
}

type dependency struct {
	name  string
	check Check
	down  atomic.Bool
}

type monitorKey struct{}

// DependOn makes the service that [Main] runs with ctx ready only while check succeeds.
func DependOn(ctx context.Context, name string, check Check) {
	if m, ok := ctx.Value(monitorKey{}).(*monitor); ok {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.dependencies = append(m.dependencies, &dependency{name: name, check: check})
	}
}

// Ready says why the service that [Main] runs with ctx is not ready, as /readyz does.
func Ready(ctx context.Context) error {
	if m, ok := ctx.Value(monitorKey{}).(*monitor); ok {
		return m.ready(ctx)
	}
	return nil
}

// ready returns why the service is not. The causes may name hosts, so they go to the log.
func (m *monitor) ready(ctx context.Context) error {
	select {
	case <-m.stopping:
		return errors.New("stopping")
	default:
	}
	if !m.started.Load() {
		return errors.New("starting; the log says what it is waiting for")
	}
	m.mu.Lock()
	dependencies := slices.Clone(m.dependencies)
	m.mu.Unlock()

	// A prober that hangs up says nothing about a dependency.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkTimeout)
	defer cancel()
	failures := make([]error, len(dependencies))
	var checks sync.WaitGroup
	for i, d := range dependencies {
		checks.Go(func() {
			err := d.check(ctx)
			if wasDown := d.down.Swap(err != nil); err != nil && !wasDown {
				zerolog.Ctx(ctx).Warn().Err(err).Str("dependency", d.name).Msg("not ready")
			}
			if err != nil {
				failures[i] = fmt.Errorf("cannot use %s", d.name)
			}
		})
	}
	checks.Wait()
	return errors.Join(failures...)
}

// serve answers on address for as long as the process lives, so that a service that is finishing
// its work is not taken for dead.
func (m *monitor) serve(ctx context.Context, component, address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%s: %w", Setting("monitor-listen"), err)
	}
	log := zerolog.Ctx(ctx)
	prometheus.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "lullwake_ready", Help: "1 while /readyz succeeds.", ConstLabels: prometheus.Labels{"component": component},
	}, func() float64 {
		if m.ready(ctx) != nil {
			return 0
		}
		return 1
	}))

	mux := http.NewServeMux()
	mux.Handle("GET /livez", probe(func(context.Context) error { return nil }))
	mux.Handle("GET /readyz", probe(m.ready))
	mux.Handle("GET /metrics", promhttp.Handler())
	server := &http.Server{
		Handler:     mux,
		BaseContext: func(net.Listener) context.Context { return context.WithoutCancel(ctx) },
		ReadTimeout: monitorTimeout, WriteTimeout: monitorTimeout,
		ErrorLog: slog.NewLogLogger(zerolog.NewSlogHandler(*log), slog.LevelWarn),
	}
	go func() { log.Error().Err(server.Serve(listener)).Msg("probes and metrics are no longer served") }()
	log.Info().Str("name", "monitor").Stringer("address", listener.Addr()).Msg("listening")
	return nil
}

func probe(check Check) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if err := check(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	}
}
