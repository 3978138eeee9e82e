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
