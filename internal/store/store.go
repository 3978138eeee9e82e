// Package store is Lullwake's state in JetStream: the input and control logs, the output and
// dead-letter streams, the session records, the ledger and the tenants' object stores.
//
// Every read goes to the stream's leader. A replica can lack a message that has just been
// acknowledged, and here "not found" is acted on.
package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/leader"
	"github.com/lullwake/lullwake/internal/retry"
	"github.com/lullwake/lullwake/pkg/events"
)

// requestTimeout bounds each request, however long the caller's context lives: one that a dying
// leader took is never answered.
const requestTimeout = 5 * time.Second

// undated hides a context's deadline, but still ends with it. The library gives a request its
// timeout only if there is no deadline, and an activity's is an hour or more away.
type undated struct{ context.Context }

func (undated) Deadline() (time.Time, bool) { return time.Time{}, false }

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
	// stockTurns has a mutex for each stock of spares.
	stockTurns sync.Map
	actorKey   heldKey
	audited    auditedKeys
	refusals   refusalCounts
}

// New returns a handle at once, whether or not there are streams yet.
func New(conn *nats.Conn) *Store {
	js, _ := jetstream.New(conn, jetstream.WithDefaultTimeout(requestTimeout)) // It fails only for a bad option.
	return &Store{conn: conn, js: js}
}

// Open waits until [Setup] has been run, by this process or another.
func Open(ctx context.Context, conn *nats.Conn) (*Store, error) {
	s := New(conn)
	return s, Await(ctx, "the streams, which ingest creates", func() error {
		// Setup creates the input stream last.
		if _, err := s.stream(ctx, events.InStream); err != nil {
			return err
		}
		_, err := s.OutputEnd(ctx)
		return err
	})
}

// OpenAll also waits for the streams that an ingest of an earlier release does not create.
func OpenAll(ctx context.Context, conn *nats.Conn) (*Store, error) {
	s, err := Open(ctx, conn)
	if err != nil {
		return s, err
	}
	return s, Await(ctx, "the streams that an ingest of this release creates", func() error {
		for _, config := range (Settings{}).streams(0) {
			if _, err := s.stream(ctx, config.Name); err != nil {
				return err
			}
		}
		return nil
	})
}

// Await repeats try until it succeeds, NATS refuses it as a bad request, or ctx ends. It logs
// what it is waiting for.
func Await(ctx context.Context, what string, try func() error) error {
	const quietTries, logEvery, interval = 5, 100, 100 * time.Millisecond
	for tries := range retry.Tries(ctx, backoff.NewConstantBackOff(interval)) {
		err := try()
		if err == nil || isBadConfig(err) {
			return err
		}
		if tries%logEvery == quietTries {
			zerolog.Ctx(ctx).Info().Err(err).Msg("waiting for " + what)
		}
	}
	return ctx.Err()
}

func isBadConfig(err error) bool {
	const tooManyStreams, invalidConfig, subjectsOverlap, replicasUnsupported, capRequired, noTier = 10027, 10052, 10065, 10074, 10113, 10120
	return hasCode(err, tooManyStreams, invalidConfig, subjectsOverlap, replicasUnsupported, capRequired, noTier) ||
		noRoom(err) || errors.Is(err, errNoRoom)
}

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	apiErr, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, apiErr.ErrorCode)
}

func (s *Store) stream(ctx context.Context, name string) (jetstream.Stream, error) {
	stream, err := s.js.Stream(undated{ctx}, name)
	if err != nil {
		return nil, fmt.Errorf("stream %s: %w", name, err)
	}
	return stream, nil
}

// info is empty after an error.
func (s *Store) info(ctx context.Context, name string) (*jetstream.StreamInfo, error) {
	stream, err := s.stream(ctx, name)
	if err != nil {
		return &jetstream.StreamInfo{}, err
	}
	return stream.CachedInfo(), nil
}

func (s *Store) publish(ctx context.Context, msg *nats.Msg, opts ...jetstream.PublishOpt) (uint64, error) {
	ack, err := s.js.PublishMsg(undated{ctx}, msg, opts...)
	if err != nil {
		return 0, fmt.Errorf("publish to %s: %w", msg.Subject, err)
	}
	if s.meter != nil && !ack.Duplicate {
		s.meter.wrote(ctx, written{stream: ack.Stream, subject: msg.Subject, sequence: ack.Sequence, size: int64(msg.Size()) + recordOverhead})
	}
	return ack.Sequence, nil
}

// Message is a stored message.
type Message = leader.Message

type query = leader.Query

// get returns nil if there is no such message.
func (s *Store) get(ctx context.Context, stream string, q query) (*Message, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	msg, err := leader.Get(ctx, s.conn, stream, q)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", stream, err)
	}
	return msg, nil
}
