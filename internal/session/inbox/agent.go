package inbox

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// headerRoom is what a stored message needs beside its event and its session's address.
const headerRoom = 128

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
func (in *Inbox) activity(c *candidate, e event.Event) {
	r := in.record
	if r.Closing() {
		return
	}
	copied := e.Clone()
	copied.SetID("agent-" + c.key)
	copied.SetSource(in.address.Source())
	setCausation(&copied, c.Cause)
	if c.Cause.TraceParent == "" {
		copied.SetExtension("traceparent", nil)
		copied.SetExtension("tracestate", nil)
	}
	// One that does not encode fails the task, and is passed over in the end.
	if data, _ := events.Encode(copied); int64(len(data)+len(in.address.String()))+headerRoom > in.config.MaxPayload {
		in.reject(c, refuse(events.ReasonTooLarge, "the event's copy is larger than a NATS message may be"))
		return
	}
	r.Do(CopyToAgent{copied})
	if r.Wake = in.runner == nil || len(r.Stops) > 0 || in.runner.ending != nil; r.Wake {
		in.noteWaker(c.Cause)
	}
	in.answerActive(c)
}

// noteWaker remembers whose trace the coming start belongs in.
func (in *Inbox) noteWaker(cause events.Cause) {
	if waker := (record.Trace{Parent: cause.TraceParent, State: cause.TraceState}); waker != in.record.Waker {
		in.record.Waker = waker
		in.record.SaveLater()
	}
}

// Emitted returns what is to be stored of an event from the sandbox, or why it is to be dropped:
// all that the sink would have refused. key is that of the work that emitted it.
func (in *Inbox) Emitted(now time.Time, key string, data []byte) (event.Event, error) {
	e, err := events.Decode(nil, data)
	if err != nil {
		return e, err
	}
	e.SetSource(in.address.Source())
	if j := in.runner.job(key); j != nil {
		setCausation(&e, j.entry.Cause)
		joinFlow(&e, j.entry.Cause)
	}
	if _, err := events.Encode(e); err != nil {
		return e, err
	}
	switch {
	case events.TraitsOf(e.Type()).FromAgent:
	case strings.HasPrefix(e.Type(), events.TypePrefix):
		return e, fmt.Errorf("a sandbox may not send the type %.100q", e.Type())
	case e.Time().IsZero() && hasRoom(&e):
		e.SetTime(now.UTC())
	}
	in.runner.progressed = true
	return e, nil
}

// DroppedEmitted says that the tenant had no storage for such an event.
func (in *Inbox) DroppedEmitted(key string) {
	if j := in.runner.job(key); j != nil {
		in.drop(j.entry, agentEvents, 0)
	}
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
