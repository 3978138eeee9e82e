package record

import "github.com/lullwake/lullwake/pkg/events"

// Likeness says how a workspace compares with its [Life.Base]. It is empty while that is not known.
type Likeness string

const (
	// Same is found as the session falls asleep with no process left, and holds until its runner is reached again.
	Same Likeness = "same"
	// Changed spares the comparison until there is another snapshot.
	Changed Likeness = "changed"
)

// SnapshotWork is what an [Entry] keeps of work that takes or restores a snapshot, so that any
// task can go on with it.
type SnapshotWork struct {
	ID string `json:"id"`
	// Create is nil for a restore.
	Create *events.SnapshotCreate `json:"create,omitempty"`
}

// CurrentSnapshot returns the id of one that is known to hold what the workspace does, or "".
func (r *Record) CurrentSnapshot() string {
	if r.Seed == "" && r.Likeness == Same {
		return r.Base
	}
	return r.Seed
}

// Rebase says that the workspace has been taken as a snapshot, or restored from it.
func (e *Editor) Rebase(id string) { e.Base, e.Likeness, e.unsaved = id, "", true }
