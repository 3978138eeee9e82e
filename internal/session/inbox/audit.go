package inbox

import (
	"cmp"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// A message is noted for the audit record as it leaves its queue, or if it has no result by then,
// as it leaves the record's Awaited. A saved record has passed each of those once.

const (
	// Work that has run for showAfter is noted as running. Whatever has run for half of that may
	// have been, by a worker with another clock.
	showAfter = 2 * time.Second
	// notesPart bounds the notes in a record to a part of the largest message.
	notesPart = 16
)

// notePassed is not for a duplicate, since a client's retry is one.
func (in *Inbox) notePassed(c *candidate) {
	switch r := in.record; {
	case slices.Contains(r.Awaited, c.key):
	case c.entry.Result == nil:
		r.Awaited = append(r.Awaited, c.key)
	default:
		in.note(c.entry)
	}
}

// noteSettled notes work that has ended, unless its event has yet to leave its queue.
func (in *Inbox) noteSettled(entry *record.Entry) {
	r := in.record
	if i := slices.Index(r.Awaited, entry.Key); i >= 0 {
		if r.Awaited = slices.Delete(r.Awaited, i, i+1); entry.Exists() {
			in.note(entry)
		}
	}
}

// noteRunning shows work that lasts, which would otherwise be missing until it ends.
func (in *Inbox) noteRunning() {
	for _, j := range in.runner.jobs {
		if !j.noted && j.entry.Result == nil && in.now.Sub(j.entry.HandedAt) >= showAfter && slices.Contains(in.record.Awaited, j.entry.Key) {
			j.noted = true
			in.note(j.entry)
		}
	}
}

func (in *Inbox) note(entry *record.Entry) {
	if entry.Passive && entry.Type == events.TypeProcessList {
		// It only reads state, and a dashboard does so every few seconds.
		return
	}
	result := cmp.Or(entry.Result, &events.Result{Outcome: events.OutcomeRunning})
	note := record.Note{AuditEntry: events.AuditEntry{
		Time: cmp.Or(entry.AskedAt, entry.HandedAt, entry.SettledAt), EndedAt: entry.SettledAt, Session: in.address.Session,
		Action: events.ActionOf(entry.Type), Actor: entry.Actor, Source: entry.Cause.Source, ID: entry.Cause.ID, Text: entry.Command,
		Outcome: result.Outcome, Reason: result.Reason, ExitCode: result.ExitCode,
	}}
	note.Actor.Via = cmp.Or(note.Actor.Via, events.ViaNATS)
	// What an agent is sent is its input.
	if entry.Type == events.TypePrompt {
		note.Text = ""
	} else if note.Action == events.ActionEvent {
		note.Text = entry.Type
	}
	if !entry.HandedAt.IsZero() && cmp.Or(entry.SettledAt, in.now).Sub(entry.HandedAt) >= showAfter/2 {
		note.Lasting = entry.Key
	}
	in.record.Note(note)
}

// saveNotes keeps a burst of events from making the record too large.
func (in *Inbox) saveNotes() {
	if int64(in.record.NotedBytes()) > in.config.MaxPayload/notesPart {
		in.record.Save()
	}
}
