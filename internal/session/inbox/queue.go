package inbox

import (
	"fmt"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// maxCached bounds the bytes of waiting events kept in memory. The rest are read again.
	maxCached = 2 << 20
	// itemOverhead is about what a decoded event costs beyond its bytes.
	itemOverhead = 2 << 10
	maxUntrimmed = 256
	// maxUntrimmedBytes matters where the log has a cap in bytes, which all sessions share.
	maxUntrimmedBytes = 256 << 10
)

// Log describes the input stream or the control stream.
type Log struct {
	// ID changes when the stream is made again, which starts its sequences again.
	ID string
	// MaxQueued is how many messages each session may hold, or zero for any number.
	MaxQueued int64
}

// Queue is a session's unsettled messages in one log. The log stays the truth: a queue is only
// an index of it, rebuilt by each task, and no longer than the log's cap per session.
type Queue struct {
	// Scouted is the last sequence read. All of the session's messages up to it are known.
	Scouted uint64

	log     Log
	control bool
	cursor  *record.Cursor
	items   []*Item
	// turns are the items that take a turn. The rest are on the siding, and inputs counts some of those.
	turns  []*Item
	siding *siding
	inputs int64
	// urgent are the items that may go out of turn and have not been looked at.
	urgent []*Item
	// stops are the suspends and closes, and replacers what puts an end to the workspace as it is.
	stops, replacers []*Item
	cached           int
	// untrimmedBytes counts what this task has settled and not trimmed, and aheadBytes what it has out of turn.
	untrimmedBytes, aheadBytes int
}

// Item is a stored event in a queue.
type Item struct {
	queue    *Queue
	sequence uint64
	storedAt time.Time
	key      string
	size     int
	// input is nil if it is not cached.
	input *events.Input
	done  bool
	// presumed says that it has been taken for new once.
	presumed bool
	// alone is its type's trait of that name.
	alone bool
	// stop describes a suspend or close.
	stop *events.Wait
	// uploaded says that the upload of its object is over, and uploadFailure that it went wrong.
	uploaded      bool
	uploadFailure *events.Result

	// beside says that it takes no turn. The rest is only for such an item.
	beside, hasObject bool
	track             track
	startsBefore      int
	// command is the queued one that it was last found to wait for.
	command *Item
	// unwritten says that it is input that is known to be new, and has had to wait for earlier input.
	unwritten bool
}

func newQueue(log Log, cursor *record.Cursor, control bool, siding *siding) *Queue {
	if cursor.Log != log.ID {
		*cursor = record.Cursor{Log: log.ID}
	}
	return &Queue{log: log, control: control, cursor: cursor, siding: siding, Scouted: cursor.Sequence}
}

// Add indexes the session's next message, which has size bytes.
func (q *Queue) Add(input *events.Input, storedAt time.Time, size int) {
	cause := input.Cause
	it := &Item{queue: q, sequence: cause.Sequence, storedAt: storedAt, size: size, key: record.WorkKey(cause.Source, cause.ID)}
	if it.done = slices.Contains(q.cursor.Ahead, it.sequence); !it.done {
		if q.cached+size+itemOverhead <= maxCached {
			it.input = input
			q.cached += size + itemOverhead
		}
		q.sort(it, input)
	}
	if len(q.items) == 0 {
		// The search has shown the range before it to be empty; the next need not repeat it.
		q.cursor.Sequence = it.sequence - 1
	}
	q.items = append(q.items, it)
	q.Scouted = it.sequence
}

// sort puts a new item in the lists that it belongs in.
func (q *Queue) sort(it *Item, input *events.Input) {
	eventType := input.Event.Type()
	traits, overtakes := events.TraitsOf(eventType), events.Overtakes(input.Request)
	if overtakes && traits.Work {
		q.siding.add(it, input.Request)
		return
	}
	q.turns = append(q.turns, it)
	if it.alone = traits.Alone; traits.Stops {
		it.stop = &events.Wait{Type: eventType, Source: input.Cause.Source, ID: input.Cause.ID}
		q.stops = append(q.stops, it)
	}
	if traits.Replaces {
		q.replacers = append(q.replacers, it)
	}
	// One that steers is here because it is invalid, and its command may be waiting for it.
	if !q.control && (overtakes || traits.Steers || isAlarm(input) || movesDeadline(input) || isForeign(input)) {
		q.urgent = append(q.urgent, it)
	}
}

func (it *Item) name() string { return fmt.Sprintf("%s-%d", it.queue.log.ID, it.sequence) }

func (it *Item) closes() bool { return it.stop != nil && events.TraitsOf(it.stop.Type).Replaces }

func (it *Item) waits() bool { return !it.done }

// head returns the first item that is not done, or nil. The cursor moves up to it.
func (q *Queue) head() *Item {
	for len(q.items) > 0 && q.items[0].done {
		it := q.items[0]
		q.items[0], q.items = nil, q.items[1:]
		q.cursor.Sequence = it.sequence
		q.cursor.Untrimmed++
		q.untrimmedBytes += it.size
		q.cursor.Ahead = slices.DeleteFunc(q.cursor.Ahead, func(sequence uint64) bool { return sequence <= it.sequence })
	}
	if len(q.items) == 0 {
		q.turns, q.urgent, q.stops, q.replacers, q.aheadBytes = nil, nil, nil, nil, 0
		return nil
	}
	return q.items[0]
}

// next returns the item whose turn it is, or nil.
func (q *Queue) next() *Item {
	q.head()
	return first(&q.turns)
}

// finish marks an item as dealt with, in turn or not.
func (q *Queue) finish(it *Item) {
	if it.input != nil {
		it.input = nil
		q.cached -= it.size + itemOverhead
	}
	if it.done = true; it.beside {
		q.siding.remove(it)
	}
	if it != q.items[0] {
		q.cursor.Ahead, q.aheadBytes = append(q.cursor.Ahead, it.sequence), q.aheadBytes+it.size
	}
	q.head()
}

// find returns the first waiting item with a key, or nil.
func (q *Queue) find(key string) *Item {
	if i := slices.IndexFunc(q.items, func(it *Item) bool { return it.key == key && !it.done }); i >= 0 {
		return q.items[i]
	}
	return nil
}

// first drops from the front of a list what is done, and returns what is then first, or nil.
func first(items *[]*Item) *Item {
	for ; len(*items) > 0; *items = (*items)[1:] {
		if it := (*items)[0]; !it.done {
			return it
		}
	}
	return nil
}

// closesBefore reports whether a close is waiting ahead of an item.
func (q *Queue) closesBefore(later *Item) bool {
	return slices.ContainsFunc(q.stops, func(it *Item) bool { return it.closes() && !it.done && it.sequence < later.sequence })
}

// replacesBefore reports whether a close or a rollback is waiting ahead of an item.
func (q *Queue) replacesBefore(later *Item) bool {
	it := first(&q.replacers)
	return it != nil && it.before(later)
}

// lastStoredBy returns the sequence of the last waiting item that was stored by a time, or zero.
// Only the time can order messages of two streams.
func (q *Queue) lastStoredBy(t time.Time) (sequence uint64) {
	for _, it := range q.items {
		if !it.storedAt.After(t) {
			sequence = it.sequence
		}
	}
	return sequence
}

// crowded reports whether settled messages take up a real part of the session's cap.
func (q *Queue) crowded() bool { return q.tooMany(q.cursor.Untrimmed, q.untrimmedBytes) }

// littered is crowded for those behind a waiting message, which a trim cannot reach.
func (q *Queue) littered() bool { return q.tooMany(int64(len(q.cursor.Ahead)), q.aheadBytes) }

func (q *Queue) tooMany(messages int64, bytes int) bool {
	limit := int64(maxUntrimmed)
	if q.log.MaxQueued > 0 {
		limit = min(limit, q.log.MaxQueued/10)
	}
	return messages > limit || bytes > maxUntrimmedBytes
}
