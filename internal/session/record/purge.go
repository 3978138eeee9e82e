package record

import (
	"cmp"
	"reflect"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

// What a purge leaves is listed, and not what it erases, so a field that is added later is erased.

const purged = "the session has been purged since, and only the outcome is kept"

// Blank returns an entry with none of its work's content. writtenAt is when it was last written.
func (e Entry) Blank(writtenAt time.Time) Entry {
	old := cmp.Or(e.Result, &events.Result{Outcome: events.OutcomeLost})
	result := events.Result{Outcome: old.Outcome, Reason: old.Reason, Message: purged, ExitCode: old.ExitCode}
	bare := events.Result{Outcome: old.Outcome, Reason: old.Reason, Message: old.Message}
	switch {
	case old.Stdout != nil:
		result.Stdout, result.Stderr, result.Truncated = new(""), new(""), new(true)
	case old.Outcome == events.OutcomeOK && !reflect.DeepEqual(*old, bare) && e.Type != events.TypeFileWrite && e.Type != events.TypeFileEdit:
		// The rest was the answer, and an ok without it would pass for an empty one.
		result.Outcome, result.Reason = events.OutcomeFailed, events.ReasonExpired
	}
	blank := Entry{
		Stamp: e.Stamp, Key: e.Key, Log: e.Log, Type: events.TypePrompt, Passive: e.Passive, Result: &result, SettledAt: cmp.Or(e.SettledAt, writtenAt.UTC()),
		Cause: events.Cause{ID: e.Cause.ID, Source: e.Cause.Source, Digest: e.Cause.Digest, Sequence: e.Cause.Sequence},
	}
	if events.ActionOf(e.Type) != events.ActionEvent {
		blank.Type = e.Type
	}
	return blank
}

// Blank leaves of a closed session's record what names its sandbox, and what the next session of its name needs.
func (e *Editor) Blank() {
	l := e.Life
	e.Life = Life{
		OpenedBy: l.OpenedBy, OpenedAt: l.OpenedAt, Inherited: l.Inherited, Profile: l.Profile, Namespace: l.Namespace, Spare: l.Spare,
		DiscardedAt: l.DiscardedAt, Awake: l.Awake, Dozed: l.Dozed, Asleep: l.Asleep, Purged: l.Purged,
	}
	e.Change.Message, e.Trouble, e.Refusal = "", Trouble{}, nil
}

// Unpurged reports whether the session has been open since it was last purged in full.
func (r *Record) Unpurged() bool { return r.Incarnation > 0 && !r.Purged }

// EndPurges owes one result to all that are under way. Their ids are remembered as a close's is.
func (r *Record) EndPurges(now time.Time, result events.Result) {
	r.Owed = append(r.Owed, Owed{Key: r.Purges[0], Others: r.Purges[1:], Result: result})
	r.Purges, r.Spoilt, r.Purged = nil, nil, result.Outcome == events.OutcomeOK
	r.NoteClose(now.UTC())
}
