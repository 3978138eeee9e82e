package record

import (
	"time"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// relabelAfter is when a spare's pod gets its session's labels. That keeps the cluster busier than
// all the rest of a start does, so it waits for the session's first work, and for a burst's.
const relabelAfter = 2 * time.Second

// TakeSpare makes a spare the session's sandbox, and returns its status as that. The record must be
// saved before the spare is marked, and the mark be made before its runner is told of the session.
func (e *Editor) TakeSpare(now time.Time, spare sandbox.Status, pin Pin) sandbox.Status {
	e.Spare, e.Pin = spare.Ref.Spare, pin
	e.Amended, e.AmendAt = true, now.UTC().Add(relabelAfter)
	e.Save()
	spare.Ref = e.Ref(e.Task.Address)
	return spare
}

// MissSpare says that the mark was refused, or may not have been made. A Start finds out which.
func (e *Editor) MissSpare() { e.missed = true }

// NeedsAnother reports whether the task's sandbox is not to be attached to.
func (e *Editor) NeedsAnother() bool { return e.Unfit || e.missed }

// DropSpare has the session do without a spare that lacks its mark, and can no longer get it.
func (e *Editor) DropSpare() {
	e.Spare, e.Pin = "", Pin{}
	e.Save()
}
