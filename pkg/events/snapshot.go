package events

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// AttrConfined is the extension attribute that keeps an event to its own session's snapshots. To
// such an event, no other exists. The gateway sets it for a token that is narrowed to one session.
const AttrConfined = "confined"

// TemplateLabel has the name by which E2B's API starts sandboxes from a snapshot. The tenant's latest
// of a name stands for it, so an event with [AttrConfined] may not set it.
const TemplateLabel = "e2b/name"

// SnapshotPrefix and 32 lower-case hex digits make a snapshot's id. No name starts with it.
const SnapshotPrefix = "snap-"

// SnapshotCreate takes a snapshot of the workspace, once earlier work is done.
type SnapshotCreate struct {
	// Name must not be that of another of the session's snapshots.
	Name   string            `json:"name,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// TTL is how long the snapshot is kept. Nil or zero keeps it until it is deleted.
	TTL *Duration `json:"ttl,omitempty"`
}

// SnapshotRestore rolls the workspace back, whole or not at all, and ends the session's processes.
type SnapshotRestore struct {
	// Snapshot is an id, SESSION/NAME, or a name. A name means the session's own snapshot if it has
	// one, and otherwise the tenant's only one of that name.
	Snapshot string `json:"snapshot"`
}

// Snapshot describes a workspace as it was at one instant. The env that is kept with it is not shown.
type Snapshot struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
	// Session and Profile are those that it was taken of.
	Session   string            `json:"session"`
	Profile   string            `json:"profile"`
	Labels    map[string]string `json:"labels,omitempty"`
	CreatedAt time.Time         `json:"createdAt"`
	// ExpiresAt is zero if it is kept until it is deleted.
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	// Size counts the bytes of its Files, and Added those that had to be stored for it.
	Size  int64 `json:"size"`
	Added int64 `json:"added"`
	Files int64 `json:"files"`
}

// Transfer says how far a snapshot is with being taken or restored.
type Transfer struct {
	// Restoring says that the bytes go into the workspace.
	Restoring bool  `json:"restoring,omitempty"`
	Bytes     int64 `json:"bytes"`
	// Total is zero while it is not known.
	Total int64 `json:"total,omitempty"`
}

func (*SnapshotCreate) Type() string  { return TypeSnapshotCreate }
func (*SnapshotRestore) Type() string { return TypeSnapshotRestore }

func (r *SnapshotCreate) validate() error {
	if strings.HasPrefix(r.Name, SnapshotPrefix) {
		return fmt.Errorf("name %s must not start with %s, as ids do", quote(r.Name), SnapshotPrefix)
	}
	if r.Name != "" && !isSnapshotName(r.Name) {
		return fmt.Errorf("name %s must be 1 to %d of A-Z a-z 0-9 _ - . and not start with a dot", quote(r.Name), maxNameSize)
	}
	return cmp.Or(checkLabels(r.Labels), checkDuration("ttl", r.TTL))
}

func (r *SnapshotRestore) validate() error { return CheckSnapshotRef(r.Snapshot) }

func isSnapshotName(name string) bool {
	return len(name) <= maxNameSize && madeOf(name, letters+digits+"_-.") && name[0] != '.'
}

// IsSnapshotID reports whether a reference to a snapshot is its id.
func IsSnapshotID(ref string) bool {
	digits, ok := strings.CutPrefix(ref, SnapshotPrefix)
	return ok && len(digits) == 32 && madeOf(digits, lowerHex)
}

// CheckSnapshotRef says why a text cannot stand for a snapshot.
func CheckSnapshotRef(ref string) error {
	session, name, qualified := strings.Cut(ref, "/")
	if qualified && checkName("session", session) == nil && isSnapshotName(name) || isSnapshotName(ref) {
		return nil
	}
	return fmt.Errorf("the snapshot %s must be an id, a name, or SESSION/NAME", quote(ref))
}

func checkFrom(ref string) error {
	if ref == "" {
		return nil
	}
	return CheckSnapshotRef(ref)
}

// SnapshotOf returns the snapshot that a request refers to, or "".
func SnapshotOf(request Request) string {
	switch request := request.(type) {
	case *SessionOpen:
		return request.From
	case *SnapshotRestore:
		return request.Snapshot
	}
	return ""
}
