package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/pkg/events"
)

// Entry is the ledger's memory of one source and id. It is written before work is handed over,
// and the first result stored in it stands, unless that is a rejection.
type Entry struct {
	stamp
	// Key is the [WorkKey] that the entry is stored under.
	Key string `json:"-"`

	// Cause and Log identify the message that was taken. Type is its event type, or that of a
	// prompt for any turn.
	Cause events.Cause `json:"cause"`
	Log   string       `json:"log"`
	Type  string       `json:"type"`
	// Command is the start of a command's text.
	Command string `json:"command,omitempty"`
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
	// Deadline is when the command's timeout runs out.
	Deadline time.Time `json:"deadline,omitzero"`
	// LetSleep marks background work that a suspend may end.
	LetSleep bool `json:"letSleep,omitempty"`
	// Cancel says that the work is to be stopped, and why.
	Cancel string `json:"cancel,omitempty"`
	// Dropped has the offset at which each output stream was cut for want of storage. It also has
	// the key "agent" if events of the agent's were dropped.
	Dropped map[events.Stream]int64 `json:"dropped,omitempty"`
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

// ResultEvent returns the entry's result in answer to a cause. Its id and data depend on the
// entry alone.
func (e *Entry) ResultEvent(address events.Address, cause events.Cause) (event.Event, error) {
	id := fmt.Sprintf("result-%s-%d", e.Log, e.Cause.Sequence)
	return events.NewAnswer(address, id, events.TypeResult, e.SettledAt, &cause, e.Result)
}

// Begin makes the entry that of a new attempt, keeping only its place in the ledger.
func (s *Store) Begin(e *Entry, log *Log, eventType string, cause events.Cause) {
	*e = Entry{stamp: e.stamp, Key: e.Key, Cause: cause, Log: log.ID, Type: eventType, OutputAfter: s.outSeen.Load()}
}

// Entry reads a ledger entry, which is blank for a new key.
func (s *Store) Entry(ctx context.Context, address events.Address, key string) (*Entry, error) {
	entry := &Entry{Key: key}
	return entry, s.load(ctx, ledger, recordKey(address)+"."+key, entry)
}

// Reread returns what is stored in place of an entry that could not be saved. If the ledger has
// lost it, that is the entry itself without a result, so that its event is still answered.
func (s *Store) Reread(ctx context.Context, address events.Address, entry *Entry) (*Entry, error) {
	stored, err := s.Entry(ctx, address, entry.Key)
	if err != nil || stored.Exists() {
		return stored, err
	}
	again := *entry
	again.stamp, again.Result = stored.stamp, nil
	return &again, nil
}

// SaveEntry writes an entry, or returns [ErrConflict] if it has changed since it was read.
func (s *Store) SaveEntry(ctx context.Context, address events.Address, entry *Entry) error {
	return s.save(ctx, ledger, recordKey(address)+"."+entry.Key, entry)
}
