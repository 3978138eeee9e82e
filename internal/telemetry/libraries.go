package telemetry

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel"
	temporallog "go.temporal.io/sdk/log"
	"google.golang.org/grpc/grpclog"

	"github.com/lullwake/lullwake/internal/ring"
)

// Library returns logger in the form that a library takes, marked with the library's name.
func Library(logger zerolog.Logger, name string) *slog.Logger {
	return slog.New(zerolog.NewSlogHandler(logger.With().Str("library", name).Logger()))
}

// captureLibraries takes over the logs that would go to stderr as plain text.
func captureLibraries(logger zerolog.Logger) {
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, errorLines{Library(logger, "grpc")}))

	telemetry := Library(logger, "opentelemetry")
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { telemetry.Warn("cannot export traces", "error", err) }))
	otel.SetLogger(logr.FromSlogHandler(messagesOnly{telemetry.Handler()}))
}

type errorLines struct{ *slog.Logger }

func (l errorLines) Write(line []byte) (int, error) {
	l.Error(strings.TrimSpace(string(line)))
	return len(line), nil
}

// messagesOnly drops the details of OpenTelemetry's own log, which quote a malformed
// OTEL_EXPORTER_OTLP_HEADERS, key and all.
type messagesOnly struct{ slog.Handler }

func (h messagesOnly) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelError
}

func (h messagesOnly) Handle(ctx context.Context, r slog.Record) error {
	return h.Handler.Handle(ctx, slog.NewRecord(r.Time, r.Level, r.Message, r.PC))
}

// Temporal returns logger in the form that Temporal's SDK takes. Lines about a session's workflow
// name the tenant and the session.
func Temporal(logger zerolog.Logger) temporallog.Logger {
	return temporallog.NewStructuredLogger(slog.New(sessionNamer{Library(logger, "temporal").Handler()}))
}

type sessionNamer struct{ slog.Handler }

func (h sessionNamer) WithAttrs(attrs []slog.Attr) slog.Handler {
	all := slices.Clone(attrs)
	for _, attr := range attrs {
		all = append(all, sessionOf(attr)...)
	}
	return sessionNamer{h.Handler.WithAttrs(all)}
}

func (h sessionNamer) Handle(ctx context.Context, r slog.Record) error {
	named := r.Clone()
	for attr := range r.Attrs {
		named.AddAttrs(sessionOf(attr)...)
	}
	return h.Handler.Handle(ctx, named)
}

func sessionOf(attr slog.Attr) []slog.Attr {
	if attr.Key != "WorkflowID" {
		return nil
	}
	address, ok := ring.AddressOf(attr.Value.String())
	if !ok {
		return nil
	}
	return []slog.Attr{slog.String("tenant", address.Tenant), slog.String("session", address.Session)}
}
