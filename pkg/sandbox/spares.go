package sandbox

import (
	"context"
	"errors"
)

// Assigner is a [Provider] that can make a sandbox before it has a session. Create makes such a
// spare from a Ref that [Ref.IsSpare], and every method knows it by that Ref until it is assigned.
// From then on that Ref is absent, so nothing that is done under it can reach a session's files.
//
// A sandbox that began as a spare keeps the spare's name. So that a session whose record was lost
// still finds it, Create adopts it for the same Ref without Spare, and the Status has the whole Ref.
type Assigner interface {
	// Assign puts the mark of spec.Ref, and its settings, on the spare that it names, in one step.
	// Of all calls for one spare at most one returns nil. The pod may keep a spare's labels
	// until the next Update.
	//
	// It returns [ErrNoSpare] if the spare is gone, assigned, not ready or outdated, or if another
	// sandbox has been made for this incarnation of the session.
	Assign(ctx context.Context, spec Spec) error
}

// ErrNoSpare marks an Assign that has changed nothing, and never will.
var ErrNoSpare = errors.New("the spare cannot be used")

// IsSpare reports whether the sandbox has no session yet.
func (r Ref) IsSpare() bool { return r.Spare != "" && r.Session == "" }

// AsSpare returns the Ref that a sandbox had before it was assigned.
func (r Ref) AsSpare() Ref { return Ref{Tenant: r.Tenant, Namespace: r.Namespace, Spare: r.Spare} }

// WithSpare returns the Ref of the same incarnation, had it begun as another spare or as none.
func (r Ref) WithSpare(spare string) Ref {
	r.Spare = spare
	return r
}
