package api

import "github.com/lullwake/lullwake/pkg/events"

// The operations on snapshots.
const (
	// OpSnapshotList takes a SnapshotListRequest and answers with a Reply of SnapshotPage.
	OpSnapshotList = "snapshots.list"
	// These take a SnapshotRequest and answer with a Reply of events.Snapshot.
	OpSnapshotDescribe = "snapshots.describe"
	OpSnapshotDelete   = "snapshots.delete"
)

// CodeConflict is the code of an Error for a name that several sessions' snapshots have.
const CodeConflict = "conflict"

// SnapshotsSubject is that of one of those operations.
func SnapshotsSubject(tenant, operation string) string { return Prefix + tenant + "." + operation }

// SnapshotListRequest asks for a page of a tenant's snapshots, in the order of their ids.
type SnapshotListRequest struct {
	// After is the Next of the page before, or any id.
	After string `json:"after,omitempty"`
	Limit int    `json:"limit,omitempty"`
	// Session, if set, is the one that they were taken of. Labels must all match.
	Session string            `json:"session,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
}

// Matches reports whether a snapshot is among those asked for, on this page or a later one.
func (r SnapshotListRequest) Matches(s events.Snapshot) bool {
	return events.HasLabels(s.Labels, r.Labels) && s.ID > r.After && (r.Session == "" || s.Session == r.Session)
}

// SnapshotPage is one page of snapshots. It may be short, or empty, and still have a Next.
type SnapshotPage struct {
	Snapshots []events.Snapshot `json:"snapshots"`
	// Next is empty on the last page.
	Next string `json:"next,omitempty"`
}

// SnapshotRequest names a snapshot.
type SnapshotRequest struct {
	// Snapshot is an id, a name, or SESSION/NAME.
	Snapshot string `json:"snapshot"`
	// Session is whose names go first, and with Confined the only one whose snapshots exist.
	Session  string `json:"session,omitempty"`
	Confined bool   `json:"confined,omitempty"`
}
