package hold

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel/attribute"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/telemetry"
	"github.com/lullwake/lullwake/pkg/events"
)

// This file tells operators what has been stored: in metrics, spans and the log.

func (h *Hold) reportTransition(ctx context.Context, t record.Transition) {
	tenant := h.tenantLabel()
	if t.Previous == events.StateDozing {
		h.reportDoze(t)
	} else if t.Previous.HasPod() {
		awakeSeconds.WithLabelValues(tenant).Add(t.Spent.Seconds())
	} else if t.Previous == events.StateSuspended {
		asleepSeconds.WithLabelValues(tenant).Add(t.Spent.Seconds())
	}
	if t.State == events.StateFailed {
		failures.WithLabelValues(tenant, oneOf(failureReasons, t.Reason)).Inc()
	}
	if !t.Previous.Starts() {
		return
	}

	if t.State.TakesWork() {
		h.wokeAt = time.Now()
		starts.WithLabelValues(tenant, oneOf(launches, t.Launch)).Inc()
		startSeconds.WithLabelValues(oneOf(launches, t.Launch)).Observe(t.Spent.Seconds())
	}
	span := telemetry.Span{
		Name: "wake", Address: h.Address, Began: t.Since, TraceParent: t.Waker.Parent, TraceState: t.Waker.State,
		Attributes: []attribute.KeyValue{
			attribute.String("lullwake.state", string(t.State)), attribute.String("lullwake.launch", string(t.Launch)),
			attribute.String("lullwake.sandbox", t.Sandbox),
		},
	}
	if t.State == events.StateFailed {
		span.Failure = t.Reason
	}
	span.Report(ctx)
}

func (h *Hold) reportCounted(counted record.Counted) {
	if counted != (record.Counted{}) {
		commands.WithLabelValues(h.tenantLabel()).Add(float64(counted.Commands))
		addedBytes.WithLabelValues(h.tenantLabel()).Add(float64(counted.StoredBytes))
	}
}

// reportDoze counts a doze that has ended.
func (h *Hold) reportDoze(t record.Transition) {
	end := t.Reason
	if t.State.TakesWork() {
		end, h.wokeAt = thawed, time.Now()
	}
	dozes.WithLabelValues(h.tenantLabel(), oneOf(dozeEnds, end)).Inc()
	dozingSeconds.WithLabelValues(h.tenantLabel()).Add(t.Spent.Seconds())
}

// ReportStarted counts how long an event waited for its work to start.
func (h *Hold) ReportStarted(storedAt time.Time) {
	waitSeconds.WithLabelValues(strconv.FormatBool(storedAt.Before(h.wokeAt))).Observe(max(0, time.Since(storedAt).Seconds()))
}

// ReportResult leaves out the result's message, which may quote a command or a path.
func (h *Hold) ReportResult(ctx context.Context, entry *record.Entry) {
	cause, result := entry.Cause, entry.Result
	outcome, reason := oneOf(outcomes, result.Outcome), record.Clip(result.Reason)
	results.WithLabelValues(h.tenantLabel(), outcome).Inc()
	level := zerolog.InfoLevel
	if entry.Type == events.TypeProcessInput && result.Outcome == events.OutcomeOK {
		// There may be one for each keystroke.
		level = zerolog.DebugLevel
	}
	zerolog.Ctx(ctx).WithLevel(level).Ctx(telemetry.Within(ctx, cmp.Or(entry.Span, cause.TraceParent), "")).
		Str("id", record.Clip(cause.ID)).Str("type", record.Clip(entry.Type)).Str("outcome", outcome).Str("reason", reason).Msg("result")

	span := telemetry.Span{
		Name: "execute", Address: h.Address, Began: entry.HandedAt,
		TraceParent: cause.TraceParent, TraceState: cause.TraceState, Reserved: entry.Span,
		Attributes: []attribute.KeyValue{
			attribute.String("cloudevents.event_id", record.Clip(cause.ID)), attribute.String("cloudevents.event_type", record.Clip(entry.Type)),
			attribute.String("lullwake.outcome", outcome), attribute.String("lullwake.reason", reason),
		},
	}
	if entry.HandedAt.IsZero() {
		span.Name, span.Began = "answer", entry.SettledAt
	}
	if result.ExitCode != nil {
		span.Attributes = append(span.Attributes, attribute.Int("process.exit.code", *result.ExitCode))
	}
	if result.Outcome != events.OutcomeOK && result.Outcome != events.OutcomeCancelled {
		span.Failure = outcome
	}
	span.Report(ctx)
}

// tenantLabel is bounded by the profile file, although a producer can name any tenant.
func (h *Hold) tenantLabel() string {
	if h.Catalog.HasTenant(h.Address.Tenant) {
		return h.Address.Tenant
	}
	return other
}

func oneOf[T ~string](known []T, value T) string {
	if slices.Contains(known, value) {
		return string(value)
	}
	return other
}
