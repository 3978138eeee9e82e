package store

import (
	"context"
	"errors"
	"strings"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// Emit stores an event of the session. The stream drops a repeat with the same occasion that
// comes soon after, as one does after a crash.
func (s *Store) Emit(ctx context.Context, address events.Address, kind events.Kind, e event.Event, occasion string) error {
	data, err := events.Encode(e)
	if err != nil {
		return err
	}
	return s.EmitEncoded(ctx, address, kind, data, occasion)
}

// EmitEncoded is [Store.Emit] for structured JSON.
func (s *Store) EmitEncoded(ctx context.Context, address events.Address, kind events.Kind, data []byte, occasion string) error {
	header := nats.Header{}
	header.Set("Content-Type", events.ContentType)
	header.Set(jetstream.MsgIDHeader, recordKey(address)+"."+occasion)
	sequence, err := s.publish(ctx, &nats.Msg{Subject: address.OutSubject(kind), Header: header, Data: data})
	if err == nil {
		s.outSeen.Store(sequence)
	}
	return err
}

// LargestOutput is the most that one output event can hold, however much escaping it takes.
func (s *Store) LargestOutput() int {
	// Text at most doubles. The rest of the event has to fit beside it, in a page of a replay too.
	const room = 16 << 10
	payload := int(s.conn.MaxPayload())
	return max(payload/2-room, payload/4)
}

// ExpectOutput counts size bytes against a tenant's budget until done is called, so that commands
// which write at once cannot each use the same room.
func (s *Store) ExpectOutput(tenant string, size int64) (done func()) {
	if s.meter == nil {
		return func() {}
	}
	s.meter.expect(s.meter.output, tenant, size)
	return func() { s.meter.expect(s.meter.output, tenant, -size) }
}

// TooLarge reports whether a write failed for the size of its message.
func TooLarge(err error) bool { return errors.Is(err, nats.ErrMaxPayload) }

// EncodeResult returns an entry's result for [Store.EmitEncoded], or nil unless it could also be sent
// to a duplicate of its event and in a page of a replay.
func (s *Store) EncodeResult(address events.Address, entry *record.Entry) []byte {
	const room = 8 << 10
	data, err := entry.EncodedResult(address)
	if err != nil || int64(len(data))+room > s.conn.MaxPayload() {
		return nil
	}
	return data
}

// OutputSeen returns a sequence that the output stream is known to have reached, without asking it.
func (s *Store) OutputSeen() uint64 { return s.outSeen.Load() }

// OutputEnd returns the last sequence of the output stream.
func (s *Store) OutputEnd(ctx context.Context) (uint64, error) {
	info, err := s.info(ctx, events.OutStream)
	if err == nil {
		s.outSeen.Store(info.State.LastSeq)
	}
	return info.State.LastSeq, err
}

// NextOutput returns the first message on an output subject at or after a sequence, or nil.
func (s *Store) NextOutput(ctx context.Context, subject string, from uint64) (*Message, error) {
	return s.get(ctx, events.OutStream, query{From: from, Next: subject})
}

// OnOutput calls notify for each message stored on an output subject, until stop is called.
func (s *Store) OnOutput(subject string, notify func()) (stop func(), err error) {
	return s.onStored(subject, func(Stored) { notify() })
}

// OnStates calls notify with each state that any session announces, until stop is called. Some may be missed.
func (s *Store) OnStates(notify func(events.Address, events.State)) (stop func(), err error) {
	return s.subscribe(events.Address{Tenant: "*", Session: "*"}.OutSubject(events.KindState), func(msg *nats.Msg) {
		var change events.StateChange
		if e, err := events.Decode(msg.Header, msg.Data); err == nil && e.DataAs(&change) == nil {
			names := strings.Split(strings.TrimPrefix(msg.Subject, events.OutPrefix), ".")
			notify(events.Address{Tenant: names[0], Session: names[1]}, change.State)
		}
	})
}
