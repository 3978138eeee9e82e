// Package service is what every service's main has in common: settings from flags and the
// environment, logs, traces, probes, connections that wait for their servers, and a clean stop.
package service

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/rs/zerolog"
	"github.com/spf13/pflag"

	"github.com/lullwake/lullwake/internal/telemetry"
	"github.com/lullwake/lullwake/internal/version"
)

// ReadyMessage is logged once a service serves.
const ReadyMessage = "ready"

// Run serves until ctx ends, and calls ready once it does serve.
type Run func(ctx context.Context, ready func()) error

// Main runs the service called name and exits: with 0 after SIGTERM or SIGINT, with 2 for a bad
// flag or variable, and with 1 for any other failure. declare adds the service's own flags.
func Main(name string, declare func(*Flags) Run) {
	flags := NewFlags("lullwake-" + name)
	level := "info"
	flags.Var(Choice(&level, "debug", "info", "warn", "error"), "log-level", "the least severe level to log")
	monitorAddress := flags.String("monitor-listen", "", "an address for /livez, /readyz and /metrics, such as :8425 (default none)")
	flags.Check(func() error {
		if _, _, err := net.SplitHostPort(*monitorAddress); err != nil && *monitorAddress != "" {
			return fmt.Errorf("%s must be host:port or :port", Setting("monitor-listen"))
		}
		return nil
	})
	run := declare(flags)

	if err := flags.parse(os.Args[1:], os.Getenv); errors.Is(err, pflag.ErrHelp) {
		fmt.Print(flags.usage())
		return
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "%v\nSee lullwake-%s --help.\n", err, name)
		os.Exit(2)
	}

	threshold, _ := zerolog.ParseLevel(level) // Every choice is a level.
	log := telemetry.Setup(os.Stderr, threshold, name)
	ctx, stop := UntilSignal(log.WithContext(context.Background()))
	flush, err := telemetry.ExportTraces(ctx, "lullwake-"+name)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	m := &monitor{stopping: ctx.Done()}
	if *monitorAddress != "" {
		err = m.serve(ctx, name, *monitorAddress)
	}
	if err == nil {
		err = run(context.WithValue(ctx, monitorKey{}, m), func() {
			m.started.Store(true)
			log.Info().Str("version", version.String()).Msg(ReadyMessage)
		})
	}
	flush()
	if err != nil && !(ctx.Err() != nil && errors.Is(err, context.Canceled)) {
		log.Error().Err(err).Msg("failed")
		os.Exit(1)
	}
	stop()
	log.Info().Msg("stopped")
}

// UntilSignal returns a context that ends at SIGTERM or SIGINT. A second one kills the process.
func UntilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
