package events

// TypeSessionPurge is that of a [SessionPurge].
const TypeSessionPurge = TypePrefix + "session.purge"

// ReasonPurging is that of a purge that could not erase all. It can be repeated.
const ReasonPurging = "purge_incomplete"

// SessionPurge closes a session by force, and erases its content and that of every earlier session
// of its name. Events that reach the session before its result are rejected.
type SessionPurge struct{}

// Type is [TypeSessionPurge].
func (*SessionPurge) Type() string { return TypeSessionPurge }

func (*SessionPurge) validate() error { return nil }

// Kept is something of a session that a purge has had to leave.
type Kept struct {
	// What is one of the constants below.
	What string `json:"what"`
	// Name says which, if there can be several.
	Name string `json:"name,omitempty"`
	Why  string `json:"why"`
}

// What a purge may keep.
const (
	KeptIDs      = "ids"
	KeptUsage    = "usage"
	KeptAudit    = "audit"
	KeptSnapshot = "snapshot"
	KeptForks    = "forks"
	KeptObject   = "object"
	KeptSandbox  = "sandbox"
	KeptHistory  = "history"
)
