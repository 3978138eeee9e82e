package events

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
)

// New makes the event that carries a request. Source and id together name the work: send the same
// pair again to retry safely. A request that a session would reject gives a [*Refusal].
func New(source, id string, r Request) (event.Event, error) {
	if r == nil || reflect.ValueOf(r).IsZero() {
		return event.Event{}, errors.New("the request is nil")
	}
	if err := r.validate(); err != nil {
		return event.Event{}, refusal(r.Type(), err)
	}
	return withJSON(jsonAttributes(source, id, r.Type()), r)
}

// NewAnswer makes an event that a session emits. Cause is nil if it answers nothing.
// The same arguments always give the same event.
func NewAnswer(from Address, id, eventType string, at time.Time, cause *Cause, data any) (event.Event, error) {
	if err := from.Validate(); err != nil {
		return event.Event{}, err
	}
	attributes := jsonAttributes(from.Source(), id, eventType)
	if !at.IsZero() {
		attributes = append(attributes, attribute{"time", at.UTC().Format(time.RFC3339Nano)})
	}
	if cause != nil {
		attributes = appendIfSet(attributes, attrCausationID, cause.ID)
		attributes = appendIfSet(attributes, attrCausationSource, cause.Source)
		attributes = appendIfSet(attributes, attrCausationDigest, cause.Digest)
		attributes = appendIfSet(attributes, attrCorrelationID, cause.CorrelationID)
		attributes = appendIfSet(attributes, attrTraceParent, cause.TraceParent)
		attributes = appendIfSet(attributes, attrTraceState, cause.TraceState)
		if cause.Sequence != 0 {
			// A string, because CloudEvents integers have only 32 bits.
			attributes = append(attributes, attribute{attrCausationSequence, strconv.FormatUint(cause.Sequence, 10)})
		}
	}
	return withJSON(attributes, data)
}

// CauseOf returns the cause that an answer carries. It is zero if the event answers nothing.
func CauseOf(answer event.Event) Cause {
	id, ok := extension(answer, attrCausationID)
	if !ok {
		return Cause{}
	}
	c := flowOf(answer)
	c.ID = id
	c.Source, _ = extension(answer, attrCausationSource)
	c.Digest, _ = extension(answer, attrCausationDigest)
	sequence, _ := extension(answer, attrCausationSequence)
	if n, err := strconv.ParseUint(sequence, 10, 64); err == nil {
		c.Sequence = n
	}
	return c
}

func jsonAttributes(source, id, eventType string) []attribute {
	return []attribute{
		{"specversion", event.CloudEventsVersionV1},
		{"id", id},
		{"source", source},
		{"type", eventType},
		{"datacontenttype", event.ApplicationJSON},
	}
}

func withJSON(attributes []attribute, data any) (event.Event, error) {
	e, err := newEvent(attributes)
	if err != nil || data == nil {
		return e, err
	}
	if e.DataEncoded, err = Marshal(data); err != nil {
		return event.Event{}, fmt.Errorf("encode the data of %s: %w", e.Type(), err)
	}
	return e, nil
}
