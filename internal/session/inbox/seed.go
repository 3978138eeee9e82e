package inbox

import (
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// A workspace with a seed is filled before the session arrives in it. Until then the sandbox counts
// as never used, so no port or terminal reaches it, and nothing is lost with it.

// PinSnapshot keeps a snapshot restorable for the session, even if it is deleted or expires. That
// lasts while it is the record's seed or base, so that forks share its bytes.
type PinSnapshot struct {
	ID string

	// Refusal is set if it has gone.
	Refusal *events.Refusal
}

// Fill restores a snapshot into a new workspace. [Inbox.Filled] answers it, in its own time, unless
// the task ends first. If it fails, so does the task.
type Fill struct{ ID string }

func forkMark(c *candidate) string { return c.key + c.Cause.Digest }

// forkedBy reports whether the session is being filled, or has been, at this event's request.
func (in *Inbox) forkedBy(c *candidate) bool {
	return in.record.Open && in.record.ForkedBy == forkMark(c)
}

// origin returns the snapshot that an event is to begin the session with, or nil.
func origin(c *candidate) *Snapshot {
	if _, opens := c.Request.(*events.SessionOpen); opens && c.named != nil {
		return c.named.Found
	}
	return nil
}

// pinned reports whether the session can count on the event's origin, if it has one.
func (in *Inbox) pinned(c *candidate) bool {
	if origin(c) == nil {
		return true
	}
	pin := ask(in, c.Item, &PinSnapshot{ID: origin(c).ID})
	if pin != nil && pin.Refusal != nil {
		in.reject(c, pin.Refusal)
	}
	return pin != nil && pin.Refusal == nil
}

// awaitsFill reports whether a session.open has to wait for the files that it asks for.
func (in *Inbox) awaitsFill(c *candidate) bool {
	r := in.record
	if origin(c) != nil && !in.forkedBy(c) {
		// It tries again a fork that has yet to start.
		r.ForkedBy = forkMark(c)
		r.Save()
	}
	return r.Seed != "" && in.forkedBy(c)
}

// fill has the workspace filled, unless the session is about to stop.
func (in *Inbox) fill() {
	if why := in.record.CloseDue(in.now); why != nil {
		in.end(signals.WantClose, *why)
	}
	if want, _ := in.stopWanted(); want == "" && in.runner.ending == nil && !in.runner.filling {
		in.runner.filling = true
		in.record.Do(Fill{ID: in.record.Seed})
	}
}

// Filled answers a [Fill].
func (in *Inbox) Filled() { in.runner.filling, in.runner.filled = false, true }

// abandonFill ends Serve for a stop. A workspace that was never whole has no processes to keep.
func (in *Inbox) abandonFill() {
	done := in.runner.ending.done
	if done.Want == signals.WantDoze {
		done.Want = signals.WantSuspend
	}
	in.conclude(done)
}

// sprout clears the snapshots that stand in for the workspace, for the write that names it.
func (in *Inbox) sprout() {
	r := in.record
	if r.Stowing = ""; r.Seed == "" {
		return
	}
	if r.Workspace != "" && !in.runner.filled {
		// The record was lost, and the sandbox is one from before. Its files stay, and the fork is refused.
		r.ForkedBy = ""
	}
	r.Rebase(r.Seed)
	r.Seed, r.Stowed, r.Transfer = "", false, nil
}
