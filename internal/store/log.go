package store

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/leader"
	"github.com/lullwake/lullwake/pkg/events"
)

// Log is the input or the control stream: a queue for each session.
type Log struct {
	// ID changes when the stream is recreated, which starts its sequences again.
	ID string
	// Control tells the control stream from the input stream.
	Control bool
	// MaxQueued is how many messages each session may hold.
	MaxQueued int64

	store  *Store
	name   string
	stream jetstream.Stream
}

// Log looks up the input stream, or the control stream.
func (s *Store) Log(ctx context.Context, control bool) (*Log, error) {
	name := events.InStream
	if control {
		name = ControlStream
	}
	stream, err := s.stream(ctx, name)
	if err != nil {
		return nil, err
	}
	info := stream.CachedInfo()
	id := info.Config.Metadata[logIDKey]
	if id == "" {
		// The stream was made by hand.
		id = strconv.FormatInt(info.Created.UnixNano(), 36)
	}
	return &Log{ID: id, Control: control, MaxQueued: info.Config.MaxMsgsPerSubject, store: s, name: name, stream: stream}, nil
}

// Check fails if the stream has been made again since it was looked up. Its sequences then name
// other messages.
func (l *Log) Check(ctx context.Context) error {
	now, err := l.store.Log(ctx, l.Control)
	if err == nil && now.ID != l.ID {
		return fmt.Errorf("stream %s has been made again", l.name)
	}
	return err
}

func (l *Log) subject(address events.Address) string {
	if l.Control {
		return address.ControlSubject()
	}
	return address.InSubject()
}

// Next returns the session's first message at or after a sequence, or nil.
func (l *Log) Next(ctx context.Context, address events.Address, from uint64) (*Message, error) {
	return l.store.get(ctx, l.name, query{From: from, Next: l.subject(address)})
}

// Last returns the session's newest message, or nil.
func (l *Log) Last(ctx context.Context, address events.Address) (*Message, error) {
	return l.store.get(ctx, l.name, query{Last: l.subject(address)})
}

// Append stores an event that a session sends to itself. A full queue is [Refused].
func (l *Log) Append(ctx context.Context, address events.Address, e event.Event, actor events.Actor) (err error) {
	msg := &nats.Msg{Subject: l.subject(address)}
	if msg.Data, err = events.Encode(e); err != nil {
		return err
	}
	if err = l.store.Vouch(ctx, msg, actor); err == nil {
		_, err = l.store.publish(ctx, msg)
	}
	return err
}

// Send is [Log.Append] on the input, for a caller that does not read it.
func (s *Store) Send(ctx context.Context, address events.Address, e event.Event, actor events.Actor) error {
	input, err := s.Log(ctx, false)
	if err != nil {
		return err
	}
	return input.Append(ctx, address, e, actor)
}

// Trim deletes the session's messages up to and including a sequence.
func (l *Log) Trim(ctx context.Context, address events.Address, through uint64) error {
	if through == 0 {
		return nil
	}
	if err := l.Check(ctx); err != nil {
		return err
	}
	if err := l.stream.Purge(undated{ctx}, jetstream.WithPurgeSubject(l.subject(address)), jetstream.WithPurgeSequence(through+1)); err != nil {
		return fmt.Errorf("trim %s: %w", l.name, err)
	}
	return nil
}

// Erase deletes messages, of which some may have gone already.
func (l *Log) Erase(ctx context.Context, sequences []uint64) error {
	if err := l.Check(ctx); err != nil {
		return err
	}
	var deletions errgroup.Group
	deletions.SetLimit(erasingAtOnce)
	for _, sequence := range sequences {
		deletions.Go(func() error { return remove(ctx, l.stream, sequence) })
	}
	return deletions.Wait()
}

const erasingAtOnce = 16

// Stored says that a message is in its stream. It is sent at most once, so it can only hasten
// a read that would be made anyway.
type Stored struct {
	// Sequence is the message's, and Previous that of the one before it on the same subject.
	Sequence, Previous uint64
	// Message is nil unless its producer has put a copy among its headers.
	Message *Message
}

// OnStored calls notify for each message stored for the session, until stop is called. It needs
// no consumer.
func (l *Log) OnStored(address events.Address, notify func(Stored)) (stop func(), err error) {
	return l.store.onStored(l.subject(address), notify)
}

// OnAnyStored is [Log.OnStored] for every session. The address is empty if the subject names none.
func (l *Log) OnAnyStored(notify func(events.Address)) (stop func(), err error) {
	all := strings.TrimSuffix(l.subject(events.Address{}), ".") + ">"
	return l.store.subscribe(storedPrefix+all, func(msg *nats.Msg) {
		address, _ := events.ParseSubject(strings.TrimPrefix(msg.Subject, storedPrefix))
		notify(address)
	})
}

func (s *Store) onStored(subject string, notify func(Stored)) (stop func(), err error) {
	return s.subscribe(storedPrefix+subject, func(msg *nats.Msg) {
		var stored Stored
		stored.Sequence, _ = leader.Number(msg, jetstream.SequenceHeader)
		stored.Previous, _ = leader.Number(msg, jetstream.LastSequenceHeader)
		size, _ := leader.Number(msg, nats.MsgSize)
		if body := api.CopyIn(msg.Header, size); body != nil && parsedWhole(msg) {
			stamp, _ := leader.Header(msg, jetstream.TimeStampHeaer)
			if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
				stored.Message = &Message{Subject: subject, Sequence: stored.Sequence, Time: at, Header: msg.Header, Data: body}
			}
		}
		notify(stored)
	})
}

func (s *Store) subscribe(subject string, handle nats.MsgHandler) (stop func(), err error) {
	sub, err := s.conn.Subscribe(subject, handle)
	if err != nil {
		return nil, err
	}
	// Unsubscribing fails only on a closed connection, where it is not needed.
	return func() { _ = sub.Unsubscribe() }, nil
}

// parsedWhole reports whether an announcement's last headers are the server's, which a blank line among
// the producer's would hide. Only many lines, tightly spelled, could make up for their size.
func parsedWhole(msg *nats.Msg) bool {
	const mostLines = 16
	lines := 0
	for _, values := range msg.Header {
		lines += len(values)
	}
	return lines <= mostLines && msg.Size() == (&nats.Msg{Subject: msg.Subject, Header: msg.Header}).Size()
}
