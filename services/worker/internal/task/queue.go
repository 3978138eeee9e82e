package task

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// maxCached bounds the bytes of waiting events kept in memory. The rest are read again.
	maxCached = 2 << 20
	// itemOverhead is about what a decoded event costs beyond its bytes.
	itemOverhead = 2 << 10
	maxUntrimmed = 256
	// maxAhead keeps the record small. An event that it leaves out is only answered a second time.
	maxAhead = 10_000
	// maxUntrimmedBytes matters where the log has a cap in bytes, which all sessions share.
	maxUntrimmedBytes = 256 << 10
)

// queue is a session's unsettled messages in one log. The log stays the truth: a queue is only
// an index of it, rebuilt by each task, and no longer than the log's cap per session.
type queue struct {
	log     *store.Log
	address events.Address
	cursor  *record.Cursor
	items   []*item
	// urgent are the items that may go out of turn and have not been looked at.
	urgent []*item
	// stops are the suspends and closes.
	stops []*item
	// scouted is the last sequence read. All of the session's messages up to it are known.
	scouted uint64
	cached  int
	// untrimmedBytes counts what this task has settled and not trimmed.
	untrimmedBytes int
}

type item struct {
	queue    *queue
	sequence uint64
	storedAt time.Time
	key      string
	size     int
	// input is nil if it is not cached.
	input *events.Input
	done  bool
	// closes says that it is a session.close.
	closes bool
	// uploaded says that the runner has the item's object.
	uploaded bool
}

func newQueue(log *store.Log, address events.Address, cursor *record.Cursor) *queue {
	if cursor.Log != log.ID {
		*cursor = record.Cursor{Log: log.ID}
	}
	return &queue{log: log, address: address, cursor: cursor, scouted: cursor.Sequence}
}

// scout indexes what has been stored since the last time. The session must have nothing unread
// below skipTo. It stops at the sequence until, or at the end of the log if that is zero.
func (q *queue) scout(ctx context.Context, skipTo, until uint64) error {
	for until == 0 || q.scouted < until {
		msg, err := q.log.Next(ctx, q.address, max(q.scouted+1, skipTo))
		if err != nil || msg == nil {
			return err
		}
		if err := q.add(ctx, msg); err != nil {
			return err
		}
		q.scouted = msg.Sequence
	}
	return nil
}

// catchUp scouts as far as a message that is known to be stored.
func (q *queue) catchUp(ctx context.Context, latest store.Stored) error {
	var skipTo uint64
	if latest.Previous <= q.scouted {
		skipTo = latest.Sequence
	}
	return q.scout(ctx, skipTo, latest.Sequence)
}

func (q *queue) add(ctx context.Context, msg *store.Message) error {
	it := &item{queue: q, sequence: msg.Sequence, storedAt: msg.Time, size: len(msg.Data)}
	it.done = slices.Contains(q.cursor.Ahead, msg.Sequence)
	if !it.done {
		input, unusable := read(msg)
		if unusable != nil {
			// Ingest would, but it may be down, and trimming must not get there first.
			return q.log.DeadLetter(ctx, msg, unusable)
		}
		it.key = record.WorkKey(input.Cause.Source, input.Cause.ID)
		if q.cached+it.size+itemOverhead <= maxCached {
			it.input = input
			q.cached += it.size + itemOverhead
		}
		it.closes = input.Event.Type() == events.TypeSessionClose
		if it.closes || input.Event.Type() == events.TypeSessionSuspend {
			q.stops = append(q.stops, it)
		}
		if isControl(input) || isAlarm(input) || isForeign(input) {
			q.urgent = append(q.urgent, it)
		}
	}
	if len(q.items) == 0 {
		// The search has shown the range before it to be empty; the next need not repeat it.
		q.cursor.Sequence = it.sequence - 1
	}
	q.items = append(q.items, it)
	return nil
}

func read(msg *store.Message) (*events.Input, error) {
	e, err := events.Decode(msg.Header, msg.Data)
	if err != nil {
		return nil, err
	}
	input := events.Parse(e)
	input.Cause.Sequence = msg.Sequence
	return &input, nil
}

// load returns the item's event, or nil if someone has deleted it from the log.
func (it *item) load(ctx context.Context) (*events.Input, error) {
	if it.input != nil {
		return it.input, nil
	}
	msg, err := it.queue.log.Next(ctx, it.queue.address, it.sequence)
	if err != nil || msg == nil || msg.Sequence != it.sequence {
		return nil, err
	}
	input, err := read(msg)
	if err != nil {
		return nil, fmt.Errorf("message %d no longer decodes: %w", it.sequence, err)
	}
	return input, nil
}

// head returns the first item that is not done, or nil. The cursor moves up to it.
func (q *queue) head() *item {
	for len(q.items) > 0 && q.items[0].done {
		it := q.items[0]
		q.items[0], q.items = nil, q.items[1:]
		q.cursor.Sequence = it.sequence
		q.cursor.Untrimmed++
		q.untrimmedBytes += it.size
		q.cursor.Ahead = slices.DeleteFunc(q.cursor.Ahead, func(sequence uint64) bool { return sequence <= it.sequence })
	}
	if len(q.items) == 0 {
		q.urgent, q.stops = nil, nil
		return nil
	}
	return q.items[0]
}

// finish marks an item as dealt with, in turn or not.
func (it *item) finish() {
	q := it.queue
	if it.input != nil {
		it.input = nil
		q.cached -= it.size + itemOverhead
	}
	it.done = true
	if it != q.items[0] && len(q.cursor.Ahead) < maxAhead {
		q.cursor.Ahead = append(q.cursor.Ahead, it.sequence)
	}
	q.head()
}

// find returns the first waiting item with a key, or nil.
func (q *queue) find(key string) *item {
	if i := slices.IndexFunc(q.items, func(it *item) bool { return it.key == key && !it.done }); i >= 0 {
		return q.items[i]
	}
	return nil
}

// firstStop returns the first suspend or close that is waiting, or nil.
func (q *queue) firstStop() *item {
	for len(q.stops) > 0 && q.stops[0].done {
		q.stops = q.stops[1:]
	}
	if len(q.stops) == 0 {
		return nil
	}
	return q.stops[0]
}

// closesBefore reports whether a close is waiting ahead of an item.
func (q *queue) closesBefore(later *item) bool {
	return slices.ContainsFunc(q.stops, func(it *item) bool { return it.closes && !it.done && it.sequence < later.sequence })
}

// lastStoredBy returns the sequence of the last waiting item that was stored by a time, or zero.
// Only the time can order messages of two streams.
func (q *queue) lastStoredBy(t time.Time) (sequence uint64) {
	for _, it := range q.items {
		if !it.storedAt.After(t) {
			sequence = it.sequence
		}
	}
	return sequence
}

// crowded reports whether settled messages take up a real part of the session's cap.
func (q *queue) crowded() bool {
	limit := int64(maxUntrimmed)
	if q.log.MaxQueued > 0 {
		limit = min(limit, q.log.MaxQueued/10)
	}
	return q.cursor.Untrimmed > limit || q.untrimmedBytes > maxUntrimmedBytes
}

// trim deletes settled messages. The cursor must have been saved.
func (q *queue) trim(ctx context.Context) error {
	if err := q.log.Trim(ctx, q.address, q.cursor.Sequence); err != nil {
		return err
	}
	q.cursor.Untrimmed, q.untrimmedBytes = 0, 0
	return nil
}

// isControl reports whether an event overtakes the queue to stop something.
func isControl(input *events.Input) bool {
	switch request := input.Request.(type) {
	case *events.Cancel:
		return true
	case *events.SessionSuspend:
		return request.Force
	case *events.SessionClose:
		return request.Force
	}
	return false
}

// isForeign reports whether an event's type is not one of Lullwake's.
func isForeign(input *events.Input) bool {
	return input.Request == nil && input.Refusal == nil
}

func isAlarm(input *events.Input) bool {
	wake, ok := input.Request.(*events.SessionWake)
	return ok && wake.Timed()
}
