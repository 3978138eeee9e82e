package inbox

import (
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// Scout reads both logs to their ends, into [Queue.Add]. Control goes first, so that whatever a
// control event was sent after is known by the time it is acted on.
type Scout struct {
	// SkipTo is a sequence below which the input holds nothing unread of this session.
	SkipTo uint64
}

// Trim deletes the session's messages up to and including a sequence.
type Trim struct {
	Control bool
	Through uint64
}

// Erase deletes some of the session's messages, if they are still there.
type Erase struct {
	Control   bool
	Sequences []uint64
}

// SaveEntry writes an entry of the ledger, unless another task has since it was read.
type SaveEntry struct {
	Entry record.Entry
	// Stamp says which value it replaces, and takes the revision of the new one.
	Stamp *record.Stamp
}

// Settle saves an entry with its result, and publishes that.
type Settle struct {
	SaveEntry
	// Insist has a conflict resolved, where it would end the task: a result that another task has
	// stored stands and is published instead, and anything else is replaced.
	Insist bool
}

// Repeat publishes an entry's result in answer to a message, and leaves the ledger alone.
type Repeat struct {
	Entry record.Entry
	Log   string
	Cause events.Cause
	// Aside says that the result is a new one, which the ledger does not have.
	Aside bool
}

// PublishOutput sends some of the output of an entry's work.
type PublishOutput struct {
	Entry  record.Entry
	Output events.Output
}

// CopyToAgent publishes an event on the session's agent subject.
type CopyToAgent struct{ Event event.Event }

// Attach connects to the runner. [Inbox.Attached] answers it, or [record.Editor.TurnDown].
type Attach struct {
	// KeepFrozen leaves a dozer's processes as they are. Otherwise they go on.
	KeepFrozen bool
}

// Upload begins to send the runner an object. [Inbox.Uploaded] answers it, in its own time.
type Upload struct {
	Key    string
	Object events.Object
}

// Start hands work to the runner. [Inbox.Started] or [Inbox.Declined] answers it, in its own time.
type Start struct {
	// Source and ID are those of its event, and Key is made of them.
	Key, Source, ID string
	Request         events.Request
	// Turn, if set, is the event to give the agent in the request's place, in structured JSON.
	Turn []byte
	// Snapshot is set for work that takes or restores one.
	Snapshot    *record.SnapshotWork
	Timeout     time.Duration
	MaxOutput   int64
	TraceParent string
	StoredAt    time.Time
}

// Cancel has the runner stop work. If that fails, the effects after it are still to be carried out.
type Cancel struct {
	Key string
	// Retire gives it the grace period that all else in the sandbox is about to get.
	Retire bool
}

// Abort ends the upload for a key, or the fetching of its content.
type Abort struct{ Key string }

// Acknowledge lets the runner forget its outbox up to an offset.
type Acknowledge struct{ Through uint64 }

// Reply answers [Inbox.Nudged].
type Reply signals.Nudged

// The effects below are questions. They come as pointers, and the caller fills in the answer.

// Load reads again an event that was too large to keep in memory.
type Load struct {
	Control  bool
	Sequence uint64

	// Input stays nil if someone has deleted it from the log.
	Input *events.Input
}

// ReadEntry reads the ledger.
type ReadEntry struct {
	Key string
	// Tolerant has a failure that would last leave Entry nil, rather than end the task.
	Tolerant bool

	Entry *record.Entry
	// OutputSeen is a sequence that the output stream has reached.
	OutputSeen uint64
}

// Weigh asks whether the tenant has storage for new work that has brought some bytes.
type Weigh struct {
	Brought int64

	// Shortage says what is used up and what makes room, and stays empty if nothing is.
	Shortage string
}

// Admit takes a slot of the tenant's quota of open sessions, if one is free.
type Admit struct {
	Admitted bool
	Limit    int
}

// Quiesce asks the runner to take no more work, which it does only if it has none.
type Quiesce struct{ Agreed bool }

type question struct{ kind, about any }

// ask returns a question with its answer, or nil if that is yet to come. The stage then returns
// having changed nothing, and the next step comes the same way.
func ask[Q any](in *Inbox, about any, q *Q) *Q {
	key := question{(*Q)(nil), about}
	if answer, known := in.answered[key]; known {
		return answer.(*Q)
	}
	if in.asked[key] == nil {
		in.asked[key] = q
		in.record.Do(q)
	}
	return nil
}

func (in *Inbox) readEntry(key string) *ReadEntry { return ask(in, key, &ReadEntry{Key: key}) }

// load returns an item's event, which is nil if it is no longer in the log.
func (in *Inbox) load(it *Item) (input *events.Input, known bool) {
	if it.input != nil {
		return it.input, true
	}
	if loaded := ask(in, it, &Load{Control: it.queue.control, Sequence: it.sequence}); loaded != nil {
		return loaded.Input, true
	}
	return nil, false
}
