package store

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// Progress is as much of a session's input cursor as [Store.Backlog] needs.
type Progress struct {
	sequence         uint64
	ahead, untrimmed int32
}

// ProgressOf abridges a cursor.
func ProgressOf(c record.Cursor) Progress {
	return Progress{c.Sequence, int32(len(c.Ahead)), int32(c.Untrimmed)}
}

// Backlog counts the input events that wait to be started or answered. For a session that has
// worked on since the reaper trimmed its log, it can fall short until the session's own next trim.
func (s *Store) Backlog(ctx context.Context, progressOf func(events.Address) Progress) (int64, error) {
	counts, err := s.counts(ctx, events.InStream, ">")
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
		cursor := progressOf(address)
		reads.Go(func() error {
			settled, err := s.settled(ctx, subject, cursor)
			waiting.Add(max(0, int64(count)-settled))
			return err
		})
	}
	err = reads.Wait()
	return waiting.Load(), err
}

// settled counts a session's messages that are dealt with and still in the input log.
func (s *Store) settled(ctx context.Context, subject string, cursor Progress) (int64, error) {
	ahead := int64(cursor.ahead)
	if cursor.untrimmed == 0 {
		return ahead, nil
	}
	// The reaper trims without writing the record.
	first, err := s.get(ctx, events.InStream, query{From: 1, Next: subject})
	if first == nil || first.Sequence > cursor.sequence {
		return ahead, err
	}
	return ahead + int64(cursor.untrimmed), nil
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
