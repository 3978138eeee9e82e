package record

import "github.com/lullwake/lullwake/pkg/events"

// Note is an entry on its way to the audit record. It is saved in the session's record, by the same
// write that takes its event off the queue or its work off the list, and is copied on from there. So
// no crash loses it or makes two, and no work waits for it.
type Note struct {
	events.AuditEntry
	// Lasting is the key of work that may be noted twice: as running, and then as ended.
	Lasting string `json:"lasting,omitempty"`
}

const (
	maxNotedText, maxNotedID, maxNotedReason = 1 << 10, 256, 64
	// noteOverhead is about what a note takes as JSON, besides its texts.
	noteOverhead = 256
)

// Clipped returns an entry that is as short as the audit record wants it.
func Clipped(e events.AuditEntry) events.AuditEntry {
	e.Text, e.Reason = ClipTo(e.Text, maxNotedText), ClipTo(e.Reason, maxNotedReason)
	e.Source, e.ID = ClipTo(e.Source, maxNotedID), ClipTo(e.ID, maxNotedID)
	e.Time, e.EndedAt = e.Time.UTC(), e.EndedAt.UTC()
	return e
}

// Note adds to what the next [Editor.Save] has.
func (e *Editor) Note(n Note) {
	n.AuditEntry = Clipped(n.AuditEntry)
	e.notes, e.unsaved = append(e.notes, n), true
	e.notedBytes += noteOverhead + len(n.Text) + len(n.Source) + len(n.ID) + len(n.Actor.Name) + len(n.Actor.Claimed)
}

// NotedBytes is about what those take.
func (e *Editor) NotedBytes() int { return e.notedBytes }
