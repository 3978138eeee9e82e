package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// subjectHeader and sequenceHeader say where a dead letter was found.
	subjectHeader  = "Lullwake-Subject"
	sequenceHeader = "Lullwake-Sequence"
	// unaddressed is the dead-letter subject for messages that name no valid session.
	unaddressed = events.DeadPrefix + "unaddressed"

	maxHeaderValue = 800
)

// EventIn returns a message's session and event, or says why it is not one.
func EventIn(msg *Message) (address events.Address, e event.Event, err error) {
	if address, err = events.ParseSubject(msg.Subject); err == nil {
		e, err = events.Decode(msg.Header, msg.Data)
	}
	return address, e, err
}

// DeadLetterAll dead-letters what a subject that names no session holds. A producer can publish to
// one with a wildcard, which matches real events too, and they stay.
func (l *Log) DeadLetterAll(ctx context.Context, subject string) error {
	_, err := l.DeadLetterJunk(ctx, subject, 1, math.MaxUint64)
	return err
}

// DeadLetterJunk dead-letters all that is not an event in a range of a subject's messages. After an
// error, it says where to go on.
func (l *Log) DeadLetterJunk(ctx context.Context, subject string, from, through uint64) (next uint64, err error) {
	for from <= through {
		msg, err := l.store.get(ctx, l.name, query{From: from, Next: subject})
		if msg == nil || msg.Sequence > through {
			return from, err
		}
		if address, _, cause := EventIn(msg); cause != nil {
			err = l.DeadLetter(ctx, msg, cause)
			// The cause quotes the message, so it goes with the letter and not into the log.
			line := zerolog.Ctx(ctx).Warn().Err(err).Str("subject", msg.Subject).Uint64("sequence", msg.Sequence)
			if address.Validate() == nil {
				line.Str("tenant", address.Tenant).Str("session", address.Session)
			}
			line.Bool("stored", err == nil).Msg("dead letter")
		}
		if err != nil {
			return from, err
		}
		from = msg.Sequence + 1
	}
	return from, nil
}

// DeadLetter moves a message that is not a usable event to the dead-letter stream. Ingest and
// the session's reader may both meet it; it is stored once.
func (l *Log) DeadLetter(ctx context.Context, msg *Message, cause error) error {
	subject := unaddressed
	if address, err := events.ParseSubject(msg.Subject); err == nil {
		subject = address.DeadSubject()
	}
	letter := func(original nats.Header) *nats.Msg {
		header := nats.Header{}
		for name, values := range original {
			// The server would act on its own headers again.
			if !strings.HasPrefix(strings.ToLower(name), "nats-") {
				header[name] = values
			}
		}
		header.Set(events.ErrorHeader, headerValue(cause.Error()))
		header.Set(subjectHeader, headerValue(msg.Subject))
		header.Set(sequenceHeader, strconv.FormatUint(msg.Sequence, 10))
		header.Set(jetstream.MsgIDHeader, fmt.Sprintf("%s.%d", l.ID, msg.Sequence))
		return &nats.Msg{Subject: subject, Header: header, Data: msg.Data}
	}
	_, err := l.store.publish(ctx, letter(msg.Header))
	if refusedForHeaders(err) {
		_, err = l.store.publish(ctx, letter(nil))
	}
	if err != nil {
		return err
	}
	// This frees the message's place in its session's queue, which may never have a reader.
	return remove(ctx, l.stream, msg.Sequence)
}

func refusedForHeaders(err error) bool {
	const headersTooLarge = 10097
	return errors.Is(err, nats.ErrMaxPayload) || errors.Is(err, nats.ErrBadHeaderMsg) || hasCode(err, headersTooLarge)
}

func remove(ctx context.Context, stream jetstream.Stream, sequence uint64) error {
	err := stream.DeleteMsg(undated{ctx}, sequence)
	if err == nil || errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) {
		// The server's refusal means that it is gone already.
		return nil
	}
	return fmt.Errorf("delete from %s: %w", stream.CachedInfo().Config.Name, err)
}

// headerValue makes text safe and short enough for one header line.
func headerValue(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
	return record.ClipTo(text, maxHeaderValue)
}
