// Package keep has the rules for which snapshots and which of their bytes are kept. It does no I/O
// and reads no clock.
//
// They need no lock, because of three facts:
//   - A snapshot cites only its own new packs, and chunks that its base cites. So a chunk that no
//     snapshot cites is never cited again, and a collector that acts late still does no harm.
//   - Whoever needs a snapshot writes that down, and then looks whether it is retired. A collector
//     retires it, and then looks who needs it. So one of the two sees the other.
//   - A manifest goes only if a record says that it is void. So lost records lose no data.
package keep

import (
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// Transfer is the longest that taking or reading a snapshot may last.
	Transfer = 2 * time.Hour
	// Lapse is how long after it began a transfer is surely over, whatever the clocks.
	Lapse = Transfer + 30*time.Minute
)

// Entry is a snapshot as its manifest and the catalog describe it.
type Entry struct {
	events.Snapshot
	Root snapshot.ID       `json:"root"`
	Env  map[string]string `json:"env,omitempty"`
	// Sleep marks a sleeper's workspace, which users neither see nor delete. Fence is its task's.
	Sleep bool   `json:"sleep,omitempty"`
	Fence uint64 `json:"fence,omitempty"`
}

// State is how far a snapshot has come. A void one may begin again, as another attempt.
type State string

// The states, in order.
const (
	Pending   State = "pending"
	Committed State = "committed"
	// Retired takes no new holds, and waits for those that it has. It is not written again until void.
	Retired State = "retired"
	// Void is removed, or was never committed.
	Void State = "void"
)

// Record is what the catalog knows of one id. Its zero value is that of an unknown id.
type Record struct {
	Revision uint64 `json:"-"`
	Entry    `json:"snapshot"`
	State    State `json:"state"`
	// Family is the folder of its objects, which it shares with its base.
	Family string `json:"family"`
	// Attempt names one try at writing it, and so that try's objects.
	Attempt  string `json:"attempt"`
	Manifest string `json:"manifest"`
	// Abandoned are earlier attempts, none of which counts.
	Abandoned []string `json:"abandoned,omitempty"`
	// Base is held for as long as this is pending.
	Base string `json:"base,omitempty"`
	// Until is when a pending record is given up, or a void one forgotten.
	Until time.Time `json:"until,omitzero"`
	// Deleted hides it from users at once. Its data stays while it is held.
	Deleted bool `json:"deleted,omitempty"`
	// Purged says that no chunk may stay for its sake, even in a pack that others mostly need.
	Purged bool `json:"purged,omitempty"`
}

// Stored reports whether it was committed, and has not been removed.
func (r Record) Stored() bool { return r.State == Committed || r.State == Retired }

// Wanted reports whether it is kept for its own sake.
func (r Record) Wanted(now time.Time) bool {
	return r.State == Committed && !r.Deleted && (r.ExpiresAt.IsZero() || now.Before(r.ExpiresAt))
}

// Visible reports whether users can name it.
func (r Record) Visible(now time.Time) bool { return r.Wanted(now) && !r.Sleep }

// Admits reports whether a hold, which may be the zero value, lets its holder use the snapshot.
func (r Record) Admits(h Hold) bool {
	return r.State == Committed || r.State == Retired && h.Revision != 0 && h.Began() < r.Revision
}

// Voided is what remains of a record, for as long as a writer of it could still be at work.
func (r Record) Voided(now time.Time) Record {
	r.State, r.Until, r.Base = Void, now.Add(Lapse), ""
	r.Entry = Entry{Snapshot: events.Snapshot{ID: r.ID, Session: r.Session}, Fence: r.Fence}
	return r
}

// Succeeding returns r as the next attempt after old, which must not be stored. Only a void attempt
// is known not to count.
func (r Record) Succeeding(old Record) Record {
	const remembered = 16
	r.Revision, r.Abandoned = old.Revision, slices.Clone(old.Abandoned)
	if old.State == Void {
		r.Abandoned = append(r.Abandoned, old.Attempt)
	}
	r.Abandoned = r.Abandoned[max(0, len(r.Abandoned)-remembered):]
	return r
}

// Hold keeps a snapshot's data for a session, or for one reader.
type Hold struct {
	Revision uint64    `json:"-"`
	Snapshot string    `json:"snapshot"`
	At       time.Time `json:"at"`
	// Pinner is the session that keeps it for as long as it needs it. A reader's hold has none, and lapses.
	Pinner string `json:"pinner,omitempty"`
	// Since is the revision of the hold that this one renews.
	Since uint64 `json:"since,omitempty"`
}

// Began is the revision from which the snapshot has been held without a break.
func (h Hold) Began() uint64 {
	if h.Since != 0 {
		return h.Since
	}
	return h.Revision
}

// Lapsed reports whether it is a reader's, and that reader is gone.
func (h Hold) Lapsed(now time.Time) bool { return h.Pinner == "" && now.After(h.At.Add(Lapse)) }

// Link leads from a session, and perhaps a name, to a snapshot. It counts only while that does.
type Link struct {
	Snapshot string `json:"snapshot"`
}

// Damage marks a pack in which a chunk has changed. It stays for as long as the pack's family.
type Damage struct {
	Revision uint64    `json:"-"`
	Family   string    `json:"-"`
	At       time.Time `json:"at"`
}

// Usage counts a tenant's bytes. Charged only grows, so that a count which takes a while can be
// applied to it later.
type Usage struct {
	Revision uint64 `json:"-"`
	Charged  int64  `json:"charged"`
	Freed    int64  `json:"freed"`
}

// Bytes is what the tenant has stored.
func (u Usage) Bytes() int64 { return max(0, u.Charged-u.Freed) }
