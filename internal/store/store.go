// Package store is Lullwake's state in JetStream: the input and control logs, the output and
// dead-letter streams, the session records, the ledger and the tenants' object stores.
//
// Every read goes to the stream's leader. A replica can lack a message that has just been
// acknowledged, and here "not found" is acted on.
package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/pkg/events"
)

// requestTimeout bounds each request, however long the caller's context lives: one that a dying
// leader took is never answered. The library's default timeout is not enough, since it yields to
// any deadline, and an activity's is an hour or more away.
const requestTimeout = 5 * time.Second

// Store is a handle on the streams. It is safe for concurrent use.
type Store struct {
	conn *nats.Conn
	js   jetstream.JetStream
	// outSeen is a sequence that the output stream has reached.
	outSeen atomic.Uint64
	// ackWait is that of the settings given to Setup.
	ackWait time.Duration
	// meter is set in a process that holds tenants to their budgets.
	meter *Meter
}

func newStore(conn *nats.Conn) (*Store, error) {
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(requestTimeout))
	if err != nil {
		return nil, err
	}
	return &Store{conn: conn, js: js}, nil
}

// Open waits until [Setup] has been run, by this process or another.
func Open(ctx context.Context, conn *nats.Conn) (*Store, error) {
	s, err := newStore(conn)
	if err != nil {
		return nil, err
	}
	return s, Await(ctx, "the streams, which ingest creates", func() error {
		// Setup creates the input stream last.
		if _, err := s.stream(ctx, events.InStream); err != nil {
			return err
		}
		_, err := s.OutputEnd(ctx)
		return err
	})
}

// Await repeats try until it succeeds, NATS refuses it as a bad request, or ctx ends. It logs
// what it is waiting for.
func Await(ctx context.Context, what string, try func() error) error {
	const quietTries, logEvery, interval = 5, 100, 100 * time.Millisecond
	for tries := 0; ; tries++ {
		err := try()
		if err == nil || isBadConfig(err) {
			return err
		}
		if tries%logEvery == quietTries {
			zerolog.Ctx(ctx).Info().Err(err).Msg("waiting for " + what)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(interval):
		}
	}
}

func isBadConfig(err error) bool {
	const tooManyStreams, invalidConfig, subjectsOverlap, replicasUnsupported, capRequired, noTier = 10027, 10052, 10065, 10074, 10113, 10120
	return hasCode(err, tooManyStreams, invalidConfig, subjectsOverlap, replicasUnsupported, capRequired, noTier) ||
		noRoom(err) || errors.Is(err, errNoRoom)
}

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	if apiErr, ok := errors.AsType[*jetstream.APIError](err); ok {
		for _, code := range codes {
			if apiErr.ErrorCode == code {
				return true
			}
		}
	}
	return false
}

func (s *Store) stream(ctx context.Context, name string) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := s.js.Stream(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("stream %s: %w", name, err)
	}
	return stream, nil
}

func (s *Store) publish(ctx context.Context, msg *nats.Msg, opts ...jetstream.PublishOpt) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ack, err := s.js.PublishMsg(ctx, msg, opts...)
	if err != nil {
		return 0, fmt.Errorf("publish to %s: %w", msg.Subject, err)
	}
	if s.meter != nil && !ack.Duplicate {
		s.meter.wrote(ctx, written{stream: ack.Stream, subject: msg.Subject, sequence: ack.Sequence, size: int64(msg.Size()) + recordOverhead})
	}
	return ack.Sequence, nil
}

// Message is a stored message.
type Message struct {
	Subject  string
	Sequence uint64
	Time     time.Time
	Header   nats.Header
	Data     []byte
}

// query selects the first message of a subject at or after a sequence, or its last.
type query struct {
	From uint64 `json:"seq,omitempty"`
	Next string `json:"next_by_subj,omitempty"`
	Last string `json:"last_by_subj,omitempty"`
}

// get returns nil if there is no such message. It speaks the API itself because the client
// library fails on a message with malformed headers, which would block its session for good.
func (s *Store) get(ctx context.Context, stream string, q query) (*Message, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := json.Marshal(q)
	if err != nil {
		return nil, err
	}
	reply, err := s.conn.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"STREAM.MSG.GET."+stream, request)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", stream, err)
	}
	var response struct {
		Error   *jetstream.APIError `json:"error"`
		Message struct {
			Subject  string    `json:"subject"`
			Sequence uint64    `json:"seq"`
			Time     time.Time `json:"time"`
			Header   []byte    `json:"hdrs"`
			Data     []byte    `json:"data"`
		} `json:"message"`
	}
	if err := json.Unmarshal(reply.Data, &response); err != nil {
		return nil, fmt.Errorf("read %s: %w", stream, err)
	}
	if response.Error != nil {
		if response.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound {
			return nil, nil
		}
		return nil, fmt.Errorf("read %s: %w", stream, response.Error)
	}
	stored := response.Message
	msg := &Message{Subject: stored.Subject, Sequence: stored.Sequence, Time: stored.Time, Data: stored.Data}
	if len(stored.Header) > 0 {
		// Ingest's consumer sees no headers on such a message either.
		msg.Header, _ = nats.DecodeHeadersMsg(stored.Header)
	}
	return msg, nil
}
