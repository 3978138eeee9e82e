package record

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/pkg/events"
)

// Entry is the ledger's memory of one source and id. It is written before work is handed over,
// and the first result stored in it stands, unless that is a rejection.
type Entry struct {
	Stamp
	// Key is the [WorkKey] that the entry is stored under.
	Key string `json:"-"`

	// Cause and Log identify the message that was taken. Type is its event type, or that of a
	// prompt for any turn.
	Cause events.Cause `json:"cause"`
	Log   string       `json:"log"`
	Type  string       `json:"type"`
	// Actor sent that message, which was stored at AskedAt.
	Actor   events.Actor `json:"actor,omitzero"`
	AskedAt time.Time    `json:"askedAt,omitzero"`
	// Command is the start of [events.Input.Text].
	Command string `json:"command,omitempty"`
	// Passive says that the event has [events.AttrPassive].
	Passive bool `json:"passive,omitempty"`
	// Object names the one that the event has brought, for a purge to find.
	Object string `json:"object,omitempty"`
	// Target is the key of the command that it steers.
	Target string `json:"target,omitempty"`
	// OutputAfter is a sequence of the output stream that precedes all its answers.
	OutputAfter uint64 `json:"outputAfter,omitempty"`

	// Journal and Pod say where the work was handed. They are empty if it never was.
	Journal    string `json:"journal,omitempty"`
	Pod        string `json:"pod,omitempty"`
	MaxOutput  int64  `json:"maxOutput,omitempty"`
	Background bool   `json:"background,omitempty"`
	// HandedAt is when it was, and Span the traceparent that the work was given, if traces are on.
	HandedAt time.Time `json:"handedAt,omitzero"`
	Span     string    `json:"span,omitempty"`
	// Deadline is when the command's timeout runs out, if the session dozes no more than it had, which is Dozed.
	// A snapshot puts it off.
	Deadline time.Time     `json:"deadline,omitzero"`
	Dozed    time.Duration `json:"dozed,omitempty"`
	// LetSleep marks background work that a suspend may end.
	LetSleep bool `json:"letSleep,omitempty"`
	// Cancel says that the work is to be stopped, and why.
	Cancel string `json:"cancel,omitempty"`
	// Dropped has the offset at which each output stream was cut for want of storage. It also has
	// the key "agent" if events of the agent's were dropped.
	Dropped map[events.Stream]int64 `json:"dropped,omitempty"`
	// Snapshot is set for work that takes or restores one.
	Snapshot *SnapshotWork `json:"snapshot,omitempty"`
	// Alarm is the event that a session.wake with a time is to send then, in structured JSON.
	Alarm json.RawMessage `json:"alarm,omitempty"`

	Result    *events.Result `json:"result,omitempty"`
	SettledAt time.Time      `json:"settledAt,omitzero"`
}

// WorkKey names the work of an event in the ledger and in the runner's journal.
func WorkKey(source, id string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s%s", len(source), source, id))
	return hex.EncodeToString(sum[:16])
}

// Exists reports whether the ledger has seen the key.
func (e *Entry) Exists() bool { return e.Log != "" }

// Rejected reports whether the event never started, so that its id may be tried again.
func (e *Entry) Rejected() bool {
	return e.Result != nil && e.Result.Outcome == events.OutcomeRejected
}

// Expendable reports whether its result records no work, and is one that a producer can have any
// number of.
func (e *Entry) Expendable() bool {
	return e.Rejected() || e.Result != nil && (e.Passive || slices.Contains(expendable, e.Type))
}

var expendable = []string{events.TypeCancel, events.TypeSessionSuspend, events.TypeSessionOpen, events.TypeProcessSignal, events.TypeProcessList}

// ResultEvent returns the entry's result in answer to a cause. Its id and data depend on the
// entry alone.
func (e *Entry) ResultEvent(address events.Address, cause events.Cause) (event.Event, error) {
	id := fmt.Sprintf("result-%s-%d", e.Log, e.Cause.Sequence)
	return events.NewAnswer(address, id, events.TypeResult, e.SettledAt, &cause, e.Result)
}

// EncodedResult is the result in answer to the entry's own event.
func (e *Entry) EncodedResult(address events.Address) ([]byte, error) {
	result, err := e.ResultEvent(address, e.Cause)
	if err != nil {
		return nil, err
	}
	return events.Encode(result)
}
