package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
)

// Place is how much of a work's answers a reader has. The zero value is the start.
type Place struct {
	// Stdout and Stderr count bytes.
	Stdout, Stderr int64
	// Sequence is that of the last event that was not output.
	Sequence uint64
}

// Relay says what [Work.Relay] passes on, and to where.
type Relay struct {
	From Place
	// OutputOnly leaves out what [Output.Events] would get, which lets output come sooner.
	OutputOnly bool
	// Send gets each event as one line of structured JSON, which it must not keep, and the place behind it.
	Send func(encoded []byte, after Place) error
}

// Relay is [Work.Stream] for a caller that passes the events themselves on, the result last.
// Output that has expired shows as a gap in the offsets, and is no error.
func (w *Work) Relay(ctx context.Context, relay Relay) error {
	r := newReader(w, Output{StdoutOffset: relay.From.Stdout, StderrOffset: relay.From.Stderr}, relay.From != Place{})
	place := relay.From
	var encoded []byte
	relayOutput := func(stream events.Stream, from *sink, to *int64) {
		from.to = writerFunc(func(b []byte) (n int, err error) {
			envelope := r.taking.Event
			envelope.DataEncoded = nil
			if encoded, err = api.AppendOutput(encoded[:0], envelope, events.NewOutput(stream, from.offset, b)); err != nil {
				return 0, err
			}
			*to = from.offset + int64(len(b))
			return len(b), relay.Send(encoded, place)
		})
	}
	relayOutput(events.Stdout, &r.stdout, &place.Stdout)
	relayOutput(events.Stderr, &r.stderr, &place.Stderr)
	relayEvent := func(e event.Event) error {
		line, err := events.Encode(e)
		if err != nil {
			return err
		}
		return relay.Send(line, place)
	}
	if !relay.OutputOnly {
		r.onEvent = func(e event.Event) error {
			if r.sequence <= place.Sequence {
				return nil
			}
			place.Sequence = r.sequence
			return relayEvent(e)
		}
	}
	result, err := w.readWith(ctx, r)
	if err != nil && !errors.Is(err, ErrOutputExpired) {
		return err
	}
	return relayEvent(result.Event)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

// Attempt tells this sending of the event from others of its source and id, for [Session.AttachTo].
// It is empty after [Session.Attach].
func (w *Work) Attempt() string {
	if w.digest == "" {
		return ""
	}
	return fmt.Sprintf("%d-%s", w.sequence, w.digest)
}

// AttachTo is [Session.Attach] for one [Work.Attempt], whose rejection is then the result.
func (s *Session) AttachTo(source, id, attempt string) (*Work, error) {
	w := s.Attach(source, id)
	if attempt == "" {
		return w, nil
	}
	if _, err := fmt.Sscanf(attempt, "%d-%s", &w.sequence, &w.digest); err != nil {
		return nil, fmt.Errorf("%.60q is no attempt", attempt)
	}
	return w, nil
}

// CheckSent fails with [ErrNoWork] for an event that is neither waiting nor remembered, and whose
// answers a reader would so await in vain.
func (w *Work) CheckSent(ctx context.Context) error {
	_, err := w.session.replay(ctx, api.ReplayRequest{Work: &w.name, FromNow: true, MustExist: true})
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.CodeNotFound {
		return fmt.Errorf("%w: %s", ErrNoWork, refusal.Message)
	}
	return err
}
