package task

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

// transition is a change of state that is yet to be saved.
type transition struct {
	events.StateChange
	// since is when the previous state began, and spent how long it lasted.
	since time.Time
	spent time.Duration
	waker record.Trace
}

func (h *hold) reportTransition(ctx context.Context, t transition) {
	tenant := h.tenantLabel()
	if t.Previous.HasPod() {
		awakeSeconds.WithLabelValues(tenant).Add(t.spent.Seconds())
	} else if t.Previous == events.StateSuspended {
		asleepSeconds.WithLabelValues(tenant).Add(t.spent.Seconds())
	}
	if t.State == events.StateFailed {
		failures.WithLabelValues(tenant, oneOf(failureReasons, t.Reason)).Inc()
	}
	if t.Previous != events.StateStarting && t.Previous != events.StateResuming {
		return
	}

	if isAwake(t.State) {
		h.wokeAt = time.Now()
		starts.WithLabelValues(tenant, oneOf(launches, t.Launch)).Inc()
		startSeconds.WithLabelValues(oneOf(launches, t.Launch)).Observe(t.spent.Seconds())
	}
	span := telemetry.Span{
		Name: "wake", Address: h.address, Began: t.since, TraceParent: t.waker.Parent, TraceState: t.waker.State,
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

func (h *hold) reportStarted(it *item) {
	waitSeconds.WithLabelValues(strconv.FormatBool(it.storedAt.Before(h.wokeAt))).Observe(max(0, time.Since(it.storedAt).Seconds()))
}

// reportResult leaves out the result's message, which may quote a command or a path.
func (h *hold) reportResult(ctx context.Context, entry *record.Entry) {
	cause, result := entry.Cause, entry.Result
	outcome, reason := oneOf(outcomes, result.Outcome), clip(result.Reason)
	results.WithLabelValues(h.tenantLabel(), outcome).Inc()
	zerolog.Ctx(ctx).Info().Ctx(telemetry.Within(ctx, cmp.Or(entry.Span, cause.TraceParent), "")).
		Str("id", clip(cause.ID)).Str("type", clip(entry.Type)).Str("outcome", outcome).Str("reason", reason).Msg("result")

	span := telemetry.Span{
		Name: "execute", Address: h.address, Began: entry.HandedAt,
		TraceParent: cause.TraceParent, TraceState: cause.TraceState, Reserved: entry.Span,
		Attributes: []attribute.KeyValue{
			attribute.String("cloudevents.event_id", clip(cause.ID)), attribute.String("cloudevents.event_type", clip(entry.Type)),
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

// noteWaker remembers whose trace the coming start belongs in.
func (h *hold) noteWaker(cause events.Cause) {
	if waker := (record.Trace{Parent: cause.TraceParent, State: cause.TraceState}); waker != h.record.Waker {
		h.record.Waker, h.unsaved = waker, true
	}
}

// tenantLabel is bounded by the profile file, although a producer can name any tenant.
func (h *hold) tenantLabel() string {
	if h.Catalog.HasTenant(h.address.Tenant) {
		return h.address.Tenant
	}
	return other
}

func oneOf[T ~string](known []T, value T) string {
	if slices.Contains(known, value) {
		return string(value)
	}
	return other
}
