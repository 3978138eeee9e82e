package store

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/leader"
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
func (s *Store) extend(ctx context.Context, t *tally, info *jetstream.StreamInfo) error {
	end := info.State.LastSeq
	if t.bytes == nil || !t.created.Equal(info.Created) || end < t.through {
		*t = tally{bytes: map[string]int64{}, created: info.Created}
	}
	if t.through == end {
		return nil
	}
	which := after(t.through)
	which.HeadersOnly = true
	err := s.scan(ctx, info.Config.Name, which, end, func(msg *nats.Msg, sequence uint64) error {
		t.add(msg.Subject, s.storedSize(msg))
		t.through = sequence
		return nil
	})
	if err == nil {
		t.through = end
	}
	return err
}

// storedSize is that of a message which has come without its body.
func (s *Store) storedSize(msg *nats.Msg) int64 {
	body, _ := leader.Number(msg, nats.MsgSize)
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
