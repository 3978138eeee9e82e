// Package telemetry sets up a process's logs and traces.
package telemetry

import (
	"io"
	"log/slog"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Setup returns a logger that writes JSON lines to out, and sends the logs of the standard library,
// gRPC and OpenTelemetry through it. A line whose context has a trace gets its id. Setup also makes
// W3C trace context the propagator. Call it once, first thing.
func Setup(out io.Writer, level zerolog.Level, service string) zerolog.Logger {
	zerolog.TimeFieldFormat = time.RFC3339Nano
	logger := zerolog.New(zerolog.SyncWriter(out)).Level(level).Hook(zerolog.HookFunc(addTraceID)).With().Timestamp().Logger()
	if service != "" {
		logger = logger.With().Str("service", service).Logger()
	}
	slog.SetDefault(slog.New(zerolog.NewSlogHandler(logger)))
	captureLibraries(logger)
	otel.SetTextMapPropagator(propagation.TraceContext{})
	return logger
}

func addTraceID(e *zerolog.Event, _ zerolog.Level, _ string) {
	if span := trace.SpanContextFromContext(e.GetCtx()); span.HasTraceID() {
		e.Stringer("trace_id", span.TraceID())
	}
}
