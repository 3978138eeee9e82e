package store

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// scan shows visit the messages that a consumer selects, up to a sequence or until there are no more.
// It is far faster than reading them one by one, but a replica that lags may end it early.
//
// It speaks the API itself for the reason that [Consumer.Pull] does.
func (s *Store) scan(ctx context.Context, stream string, which jetstream.ConsumerConfig, end uint64, visit func(msg *nats.Msg, sequence uint64) error) error {
	which.AckPolicy, which.MemoryStorage, which.Replicas, which.InactiveThreshold = jetstream.AckNonePolicy, true, 1, 2*requestTimeout
	consumer, err := s.js.CreateConsumer(undated{ctx}, stream, which)
	if err != nil {
		return err
	}
	name := consumer.CachedInfo().Name
	// One that stays behind expires.
	defer func() { _ = s.js.DeleteConsumer(undated{ctx}, stream, name) }()
	batch := uint64(128)
	if which.HeadersOnly {
		batch = 512
	}
	arrived := make(chan *nats.Msg, batch+1)
	sub, err := s.conn.ChanSubscribe(s.conn.NewInbox(), arrived)
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only on a closed connection
	next := fmt.Sprintf("%sCONSUMER.MSG.NEXT.%s.%s", jetstream.DefaultAPIPrefix, stream, name)
	for read, left := uint64(0), consumer.CachedInfo().NumPending; left > 0; read++ {
		if read%batch == 0 {
			if err := s.conn.PublishRequest(next, sub.Subject, fmt.Appendf(nil, `{"batch":%d,"no_wait":true}`, batch)); err != nil {
				return err
			}
		}
		var msg *nats.Msg
		select {
		case msg = <-arrived:
		case <-time.After(requestTimeout):
			return nats.ErrTimeout
		case <-ctx.Done():
			return ctx.Err()
		}
		meta, err := msg.Metadata()
		switch {
		case err != nil && slices.Contains([]string{"404", "408"}, msg.Header.Get("Status")):
			// The rest has been deleted meanwhile.
			return nil
		case err != nil || meta.Sequence.Consumer != read+1:
			return fmt.Errorf("the reading of %s was interrupted", stream)
		case meta.Sequence.Stream > end:
			return nil
		}
		if err := visit(msg, meta.Sequence.Stream); err != nil || meta.Sequence.Stream == end {
			return err
		}
		left = meta.NumPending
	}
	return nil
}

func after(sequence uint64) jetstream.ConsumerConfig {
	return jetstream.ConsumerConfig{DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: sequence + 1}
}

// scanRows is a scan of a bucket to its end.
func (s *Store) scanRows(ctx context.Context, b bucket, which jetstream.ConsumerConfig, visit func(Row) error) error {
	return s.scan(ctx, b.stream(), which, math.MaxUint64, func(msg *nats.Msg, sequence uint64) error {
		return visit(b.row(msg.Subject, sequence, msg.Data))
	})
}

// readOn shows visit the rows that the leader has after a revision. A row that is written again moves
// to the end, so it goes on past the end that was known, but not for ever.
func (s *Store) readOn(ctx context.Context, b bucket, filter string, revision, end uint64, visit func(Row) error) error {
	const mostBeyond = 256
	for beyond := 0; beyond < mostBeyond; {
		msg, err := s.get(ctx, b.stream(), query{From: revision + 1, Next: b.subject(filter)})
		if msg == nil {
			return err
		}
		if revision = msg.Sequence; revision > end {
			beyond++
		}
		if err := visit(b.row(msg.Subject, revision, msg.Data)); err != nil {
			return err
		}
	}
	return nil
}

func (b bucket) row(subject string, sequence uint64, data []byte) Row {
	return Row{strings.TrimPrefix(subject, b.subject("")), sequence, data}
}
