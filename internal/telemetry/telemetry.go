// Package telemetry sets up a process's logs and its trace propagation.
package telemetry

import (
	"io"
	"log/slog"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	temporallog "go.temporal.io/sdk/log"
)

// Setup returns a logger that writes JSON lines to out, and sends the standard library's logs
// through it. It also makes W3C trace context the propagator. Call it once, first thing.
func Setup(out io.Writer, level zerolog.Level) zerolog.Logger {
	zerolog.TimeFieldFormat = time.RFC3339Nano
	logger := zerolog.New(zerolog.SyncWriter(out)).Level(level).With().Timestamp().Logger()
	slog.SetDefault(slog.New(zerolog.NewSlogHandler(logger)))
	otel.SetTextMapPropagator(propagation.TraceContext{})
	return logger
}

// Library returns logger in the form that a library takes, marked with the library's name.
func Library(logger zerolog.Logger, name string) *slog.Logger {
	return slog.New(zerolog.NewSlogHandler(logger.With().Str("library", name).Logger()))
}

// Temporal returns logger in the form that Temporal's SDK takes.
func Temporal(logger zerolog.Logger) temporallog.Logger {
	return temporallog.NewStructuredLogger(Library(logger, "temporal"))
}
