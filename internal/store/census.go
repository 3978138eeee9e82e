package store

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// Census follows the open sessions of all tenants. The bucket keeps one value for each key, so
// after the first time only the records that have changed are read. It is for one goroutine at a time.
type Census struct {
	// Open is as of the last Update.
	Open map[events.Address]Standing

	store *Store
	// bucket is when the bucket was created, and through the last of its sequences that was read.
	bucket    time.Time
	through   uint64
	updatedAt time.Time
}

// Standing is what a census keeps of a record.
type Standing struct {
	State events.State
	Since time.Time
	input record.Cursor
}

// Census returns an empty census.
func (s *Store) Census() *Census { return &Census{store: s} }

// Update catches up with the records. If it is cut short, the next goes on from there.
func (c *Census) Update(ctx context.Context) error {
	info, err := c.store.info(ctx, records.stream())
	if err != nil {
		return err
	}
	// After long enough a session may have been closed and forgotten, which leaves nothing to read.
	if !info.Created.Equal(c.bucket) || info.State.LastSeq < c.through || time.Since(c.updatedAt) > record.Remembered/2 {
		c.Open, c.bucket, c.through = map[events.Address]Standing{}, info.Created, 0
	}
	c.updatedAt = time.Now()
	for c.through < info.State.LastSeq {
		msg, err := c.store.get(ctx, records.stream(), query{From: c.through + 1, Next: records.subject("*.*")})
		if msg == nil {
			return err
		}
		c.through = msg.Sequence
		tenant, session, _ := strings.Cut(strings.TrimPrefix(msg.Subject, records.subject("")), ".")
		address := events.Address{Tenant: tenant, Session: session}
		var r record.Record
		if json.Unmarshal(msg.Data, &r) != nil || !r.Open {
			delete(c.Open, address)
			continue
		}
		c.Open[address] = Standing{State: r.Change.State, Since: r.ChangedAt, input: r.Input}
	}
	return nil
}

// Backlog counts the input events that wait to be started or answered. For a session that has
// worked on since the reaper trimmed its log, it can fall short until the session's own next trim.
func (c *Census) Backlog(ctx context.Context) (int64, error) {
	counts, err := c.store.counts(ctx, events.InStream, ">")
	if err != nil {
		return 0, err
	}
	const readsAtOnce = 32
	var waiting atomic.Int64
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(readsAtOnce)
	for subject, count := range counts {
		// A subject that names no session has nothing settled, and nor has a closed one: it is trimmed.
		address, _ := events.ParseSubject(subject)
		cursor := c.Open[address].input
		reads.Go(func() error {
			settled, err := c.settled(ctx, subject, cursor)
			waiting.Add(max(0, int64(count)-settled))
			return err
		})
	}
	err = reads.Wait()
	return waiting.Load(), err
}

// settled counts a session's messages that are dealt with and still in the input log.
func (c *Census) settled(ctx context.Context, subject string, cursor record.Cursor) (int64, error) {
	ahead := int64(len(cursor.Ahead))
	if cursor.Untrimmed == 0 {
		return ahead, nil
	}
	// The reaper trims without writing the record.
	first, err := c.store.get(ctx, events.InStream, query{From: 1, Next: subject})
	if first == nil || first.Sequence > cursor.Sequence {
		return ahead, err
	}
	return ahead + cursor.Untrimmed, nil
}

// Unsignalled counts the events of both logs that ingest has not yet acknowledged, and says how
// long the oldest has waited.
func (s *Store) Unsignalled(ctx context.Context) (count uint64, oldest time.Duration, err error) {
	for _, log := range []string{events.InStream, ControlStream} {
		consumer, err := s.js.Consumer(undated{ctx}, log, consumerName)
		if err != nil {
			return 0, 0, fmt.Errorf("the consumer of %s: %w", log, err)
		}
		info := consumer.CachedInfo()
		pending := info.NumPending + uint64(info.NumAckPending)
		if pending == 0 {
			continue
		}
		count += pending
		first, err := s.get(ctx, log, query{From: info.AckFloor.Stream + 1, Next: ">"})
		if err != nil {
			return 0, 0, err
		}
		if first != nil {
			oldest = max(oldest, info.TimeStamp.Sub(first.Time))
		}
	}
	return count, oldest, nil
}

// CountDead returns how many dead letters are kept, and how many there have ever been.
func (s *Store) CountDead(ctx context.Context) (kept, ever uint64, err error) {
	info, err := s.info(ctx, events.DeadStream)
	return info.State.Msgs, info.State.LastSeq, err
}
