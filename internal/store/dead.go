package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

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

// From returns the first message of any session at or after a sequence, or nil.
func (l *Log) From(ctx context.Context, sequence uint64) (*Message, error) {
	return l.store.get(ctx, l.name, query{From: sequence, Next: ">"})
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
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := stream.DeleteMsg(ctx, sequence)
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
	if len(text) > maxHeaderValue {
		text = strings.ToValidUTF8(text[:maxHeaderValue], "") + "..."
	}
	return text
}
