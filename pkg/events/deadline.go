package events

import (
	"cmp"
	"fmt"
	"time"
)

// AttrOpenedAt is the extension attribute that keeps an event to one life of its session: the one
// whose status has that openedAt. Any other rejects it, and it opens none.
const AttrOpenedAt = "openedat"

// ReasonPaused rejects a use of a session that is paused.
const ReasonPaused = "paused"

// ThenClose is what a [Deadline] does unless it names a depth to pause at.
const ThenClose = "close"

// Deadline ends a session's time awake, however busy it is. What is left out stays as it is.
type Deadline struct {
	// After counts from the answer, and again from each resume. Zero turns the deadline off.
	After *Duration `json:"after,omitempty"`
	// Extend only ever puts a deadline off, and sets none.
	Extend bool `json:"extend,omitempty"`
	// Then is [ThenClose], or the depth of a pause.
	Then string `json:"then,omitempty"`
	// OnAutoResume, unless zero, becomes After when a use of the session ends a pause.
	OnAutoResume *Duration `json:"onAutoResume,omitempty"`
}

// DeadlineStatus describes a session's deadline.
type DeadlineStatus struct {
	After Duration `json:"after"`
	Then  string   `json:"then"`
	// At is zero while the session is paused.
	At time.Time `json:"at,omitzero"`
}

func (d *Deadline) validate() error {
	if d == nil {
		return nil
	}
	if d.Then != "" && d.Then != ThenClose && d.Then != DepthDoze && d.Then != DepthSuspend {
		return fmt.Errorf("deadline.then must be %s, %s or %s, not %s", ThenClose, DepthDoze, DepthSuspend, quote(d.Then))
	}
	return cmp.Or(checkDuration("deadline.after", d.After), checkDuration("deadline.onAutoResume", d.OnAutoResume))
}
