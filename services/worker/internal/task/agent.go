package task

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// forAgent returns the event that an input has for the agent, now or at an alarm, or nil.
func forAgent(input *events.Input) *event.Event {
	if _, prompt := input.Request.(*events.Prompt); prompt || isForeign(input) {
		return &input.Event
	}
	return input.Carried
}

func isTurn(profile catalog.Profile, e *event.Event) bool {
	return e.Type() == events.TypePrompt || profile.IsTurn(e.Type())
}

// activity wakes the session, and copies to its agent subject an event that starts no turn.
func (r *reader) activity(ctx context.Context, t *turn, e event.Event) error {
	if r.closing() {
		return nil
	}
	copied := e.Clone()
	copied.SetID("agent-" + t.key)
	copied.SetSource(r.address.Source())
	setCausation(&copied, t.Cause)
	if t.Cause.TraceParent == "" {
		copied.SetExtension("traceparent", nil)
		copied.SetExtension("tracestate", nil)
	}
	err := r.Store.Emit(ctx, r.address, events.KindAgent, copied, copied.ID())
	if store.TooLarge(err) {
		return r.reject(ctx, t, events.ReasonTooLarge, "the event's copy is larger than a NATS message may be")
	}
	if err != nil {
		return err
	}
	r.record.Wake = r.runner == nil || len(r.record.Stops) > 0 || r.runner.ending != nil
	if r.record.Wake {
		r.noteWaker(t.Cause)
	}
	return r.answerActive(ctx, t)
}

func setCausation(e *event.Event, cause events.Cause) {
	e.SetExtension("causationid", cause.ID)
	e.SetExtension("causationsource", cause.Source)
	e.SetExtension("causationdigest", cause.Digest)
	e.SetExtension("causationsequence", strconv.FormatUint(cause.Sequence, 10))
}

// hasRoom reports whether an event could still be encoded with a time, a correlation and a trace.
func hasRoom(e *event.Event) bool {
	const reserved = 12 // the standard attributes, and those
	return len(e.Extensions()) <= events.MaxAttributes-reserved
}

// joinFlow gives an event its cause's correlation and trace, unless it has its own or no room.
func joinFlow(e *event.Event, cause events.Cause) {
	if !hasRoom(e) {
		return
	}
	has := e.Extensions()
	if has["correlationid"] == nil && cause.CorrelationID != "" {
		e.SetExtension("correlationid", cause.CorrelationID)
	}
	if has["traceparent"] == nil && cause.TraceParent != "" {
		e.SetExtension("traceparent", cause.TraceParent)
		if cause.TraceState != "" {
			e.SetExtension("tracestate", cause.TraceState)
		}
	}
}

// forward publishes an event that the sandbox emitted. What the sink would have refused is dropped.
func (r *reader) forward(ctx context.Context, record wire.OutboxItem) error {
	r.chargeEmit(len(record.Event))
	drop := func(why error) error {
		zerolog.Ctx(ctx).Warn().Err(why).Msg("dropped an event from the sandbox")
		return nil
	}
	e, err := events.Decode(nil, record.Event)
	if err != nil {
		return drop(err)
	}
	e.SetSource(r.address.Source())
	if j := r.runner.jobs[record.Key]; j != nil {
		setCausation(&e, j.entry.Cause)
		joinFlow(&e, j.entry.Cause)
	}
	if _, err := events.Encode(e); err != nil {
		return drop(err)
	}

	switch kind := e.Type(); {
	case kind == events.TypeSessionWake || kind == events.TypeSessionSuspend || kind == events.TypeSessionClose:
		err = r.request(ctx, e, record.Offset)
	case strings.HasPrefix(kind, events.TypePrefix):
		return drop(fmt.Errorf("a sandbox may not send the type %.100q", kind))
	default:
		if e.Time().IsZero() && hasRoom(&e) {
			e.SetTime(time.Now().UTC())
		}
		err = r.publishEmitted(ctx, r.runner.jobs[record.Key], e, fmt.Sprintf("agent-%s-%d", r.record.Journal, record.Offset))
	}
	if store.TooLarge(err) {
		return drop(err)
	}
	r.runner.progressed = r.runner.progressed || err == nil
	return err
}

// request puts the agent's own wake, suspend or close in the session's queue, where it is judged
// like anyone's. A repeat after a crash is a duplicate there.
func (r *reader) request(ctx context.Context, e event.Event, offset uint64) error {
	err := r.input.log.Append(ctx, r.address, e)
	if !store.Refused(err) {
		return err
	}
	// Waiting for room would stop the outbox, and with it the work that makes room.
	cause := events.Parse(e).Cause
	cause.Sequence = offset
	return r.publishResult(ctx, &record.Entry{Cause: cause, Log: r.record.Journal, SettledAt: time.Now().UTC(), Result: &events.Result{
		Outcome: events.OutcomeRejected, Reason: events.ReasonQuota, Message: "the session's queue is full",
	}}, nil)
}
