package session_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	maxPayload      = 1 << 20
	duplicateWindow = 2 * time.Minute
)

var (
	errConflict = errors.New("another task has written it")
	errSpoilt   = errors.New("the ledger's entry is spoilt")
)

// store stands in for NATS. What it holds is never changed in place.
type store struct {
	input, control log
	record         record.Record
	ledger         map[string]*record.Entry
	revision       uint64
	// published has when each message of the output stream was stored, by its id.
	published map[string]time.Time
	// openTicket and awakeTicket say that the session is in the tenant's lines.
	openTicket, awakeTicket bool

	// These say that the tenant's other sessions have used up a quota.
	openFull, awakeFull, storageFull bool
	// deaf has the announcements of stored messages go missing.
	deaf bool
	// The ledger fails to read, or to write, the entries with these keys. It does take one that is passed over.
	unreadable, unwritable string
}

type log struct {
	id        string
	last      uint64
	messages  []*message
	maxQueued int
}

type message struct {
	events.Input
	log, key string
	storedAt time.Time
	size     int
}

func decode(text string) message {
	e, err := events.Decode(nil, []byte(text))
	if err != nil {
		panic(err)
	}
	return message{Input: events.Parse(e), key: record.WorkKey(e.Source(), e.ID()), size: len(text)}
}

func (s *store) log(control bool) *log {
	if control {
		return &s.control
	}
	return &s.input
}

// after returns the messages with later sequences.
func (l *log) after(sequence uint64) []*message {
	if i := slices.IndexFunc(l.messages, func(m *message) bool { return m.Cause.Sequence > sequence }); i >= 0 {
		return l.messages[i:]
	}
	return nil
}

// publish stores a message after some of other sessions', and reports whether there was room.
func (w *world) publish(control bool, m message) bool {
	l := w.log(control)
	if l.maxQueued > 0 && len(l.messages) >= l.maxQueued {
		w.note(seen, "the queue has no room for %s", w.nameOf(m.Cause))
		return false
	}
	l.last, w.now = l.last+3, w.now.Add(w.tick)
	m.log, m.Cause.Sequence, m.storedAt = l.id, l.last, w.now
	l.messages, w.sent = append(l.messages, &m), append(w.sent, sent{message: &m})
	if control {
		w.signalWithStart(signals.Doorbell{Control: true, First: l.last})
	} else {
		w.unrung = append(w.unrung, l.last)
	}
	for _, a := range w.attempts {
		a.newInput, a.newControl, a.stirred = a.newInput || !control && !w.deaf, a.newControl || control && !w.deaf, true
	}
	return true
}

func copyOf(r record.Record) record.Record {
	r.Closes, r.Owed, r.Alarms = slices.Clone(r.Closes), slices.Clone(r.Owed), slices.Clone(r.Alarms)
	r.Awaited, r.Purges = slices.Clone(r.Awaited), slices.Clone(r.Purges)
	r.Unfinished, r.Stops = slices.Clone(r.Unfinished), slices.Clone(r.Stops)
	r.Input.Ahead, r.Control.Ahead = slices.Clone(r.Input.Ahead), slices.Clone(r.Control.Ahead)
	return r
}

// saveRecord replaces the revision that a stamp names, and gives the stamp the new one.
func (w *world) saveRecord(r record.Record, stamp *record.Stamp) error {
	if stamp.Revision != w.record.Revision {
		return errConflict
	}
	w.revision++
	stamp.Revision, r.Revision = w.revision, w.revision
	if w.tell != nil {
		w.note(written, "record:%s", changes{w.record, r})
	}
	w.record = copyOf(r)
	return nil
}

// changes prints the stored keys in which two records differ.
type changes [2]record.Record

func (c changes) String() string {
	var values [2]map[string]any
	for i, r := range c {
		// checkNotes holds these to more than a transcript could.
		r.Awaited, r.Notes = nil, nil
		stored, _ := json.Marshal(r)           // a record always encodes
		_ = json.Unmarshal(stored, &values[i]) // and decodes
	}
	var changed strings.Builder
	all := maps.Clone(values[0])
	maps.Copy(all, values[1])
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if !reflect.DeepEqual(values[0][key], values[1][key]) {
			changed.WriteString(" " + key)
		}
	}
	return cmp.Or(changed.String(), " no change")
}

func (s *store) entry(key string) (*record.Entry, error) {
	if key == s.unreadable {
		return nil, errSpoilt
	}
	if stored := s.ledger[key]; stored != nil {
		return new(*stored), nil
	}
	return &record.Entry{Key: key}, nil
}

func (w *world) saveEntry(entry record.Entry, stamp *record.Stamp) error {
	if stored := w.ledger[entry.Key]; stored != nil && stored.Revision != stamp.Revision {
		return errConflict
	}
	if entry.Key == w.unwritable && (entry.Result == nil || entry.Result.Reason != events.ReasonUnprocessable) {
		return errSpoilt
	}
	w.revision++
	stamp.Revision, entry.Revision = w.revision, w.revision
	w.ledger[entry.Key] = &entry
	what := "accepted"
	switch {
	case entry.Result != nil:
		what = "has its result"
	case entry.Cancel != "":
		what = "is to be cancelled"
	case entry.Dropped != nil:
		what = "has had something dropped"
	case entry.Journal != "":
		what = "handed over"
	}
	w.note(written, "ledger: %s %s", w.nameOf(entry.Cause), what)
	return nil
}

// emit reports whether the output stream stores a message, rather than take it for a duplicate.
func (w *world) emit(id string) bool {
	if at, known := w.published[id]; known && w.now.Sub(at) < duplicateWindow {
		return false
	}
	w.published[id] = w.now
	return true
}

func (w *world) publishResult(entry *record.Entry, log string, cause events.Cause) {
	if w.emit(fmt.Sprint("result-", log, cause.Sequence)) {
		w.note(seen, "result %s: %s", w.nameOf(cause), (*shownResult)(entry.Result))
		w.checkResult(entry, log, cause)
	}
}

type shownResult events.Result

func (r *shownResult) String() string {
	text := explained(string(r.Outcome), r.Reason, r.Message)
	if r.Capped {
		text += fmt.Sprintf(" (capped at %d+%d bytes)", r.StdoutBytes, r.StderrBytes)
	}
	return text
}

func explained(text, reason, message string) string {
	if reason != "" {
		text += ", " + reason
	}
	if message != "" {
		text += ": " + message
	}
	return text
}

// nameOf is an event's id, or for one that an alarm sent, says which.
func (s *store) nameOf(cause events.Cause) string {
	if key, sent := strings.CutPrefix(cause.ID, "alarm-"); sent && s.ledger[key] != nil {
		return "alarm-" + s.ledger[key].Cause.ID
	}
	return cause.ID
}
