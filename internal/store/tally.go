package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// recordOverhead is what JetStream adds to a message's subject, headers and body.
const recordOverhead = 34

// tally has each tenant's bytes in a shared stream, of which NATS knows only the sum. It does not
// see deletions, so it errs upwards until it is made afresh.
type tally struct {
	bytes map[string]int64
	sum   int64
	// created is the stream's, and through the last of its sequences that is counted.
	created time.Time
	through uint64
}

// tenantOf works for the streams' subjects and the buckets' alike.
func tenantOf(subject string) string {
	if tokens := strings.SplitN(subject, ".", 4); len(tokens) > 2 {
		return tokens[2]
	}
	return ""
}

func (t *tally) add(subject string, size int64) {
	t.bytes[tenantOf(subject)] += size
	t.sum += size
}

// extend counts on to where the stream ended at info. If it is cut short, the next goes on from there.
//
// It reads only headers, and speaks the API itself for the reason that [Consumer.Pull] does.
func (s *Store) extend(ctx context.Context, t *tally, info *jetstream.StreamInfo) error {
	end := info.State.LastSeq
	if t.bytes == nil || !t.created.Equal(info.Created) || end < t.through {
		*t = tally{bytes: map[string]int64{}, created: info.Created}
	}
	if t.through == end {
		return nil
	}
	stream := info.Config.Name
	consumer, err := s.js.CreateConsumer(undated{ctx}, stream, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: t.through + 1, AckPolicy: jetstream.AckNonePolicy,
		HeadersOnly: true, MemoryStorage: true, Replicas: 1, InactiveThreshold: 2 * requestTimeout,
	})
	if err != nil {
		return err
	}
	name := consumer.CachedInfo().Name
	// One that stays behind expires.
	defer func() { _ = s.js.DeleteConsumer(undated{ctx}, stream, name) }()
	const batch = 512
	arrived := make(chan *nats.Msg, batch+1)
	sub, err := s.conn.ChanSubscribe(s.conn.NewInbox(), arrived)
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only on a closed connection
	next := fmt.Sprintf("%sCONSUMER.MSG.NEXT.%s.%s", jetstream.DefaultAPIPrefix, stream, name)
	for read, left := uint64(0), consumer.CachedInfo().NumPending; left > 0 && t.through < end; read++ {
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
		case err != nil && msg.Header.Get("Status") == "404":
			// The rest has been deleted meanwhile.
			left = 0
		case err != nil || meta.Sequence.Consumer != read+1:
			return errors.New("the count was interrupted")
		case meta.Sequence.Stream > end:
			left = 0
		default:
			t.add(msg.Subject, s.storedSize(msg))
			t.through, left = meta.Sequence.Stream, meta.NumPending
		}
	}
	t.through = end
	return nil
}

// storedSize is that of a message which has come without its body.
func (s *Store) storedSize(msg *nats.Msg) int64 {
	body := serverSequence(msg.Header, nats.MsgSize)
	if msg.Header == nil {
		// Its producer's headers are malformed, and hide the server's.
		return s.conn.MaxPayload()
	}
	added := len(nats.MsgSize + ": " + strconv.FormatUint(body, 10) + "\r\n")
	if len(msg.Header) == 1 {
		added += len("NATS/1.0\r\n\r\n") + 4
	}
	return int64(msg.Size()-len(msg.Reply)-added) + int64(body) + recordOverhead
}
