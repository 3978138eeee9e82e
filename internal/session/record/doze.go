package record

import (
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// Dozes reports whether the session has its pod, with the processes frozen.
func (r *Record) Dozes() bool { return r.Change.State == events.StateDozing }

// Rests reports whether the session is asleep or dozing, and so has no task until its next event.
func (r *Record) Rests() bool { return r.Sleeps() || r.Dozes() }

// Doze records that the runner has frozen, and settles the requests for that. length is how long
// the doze may last, or nil for no limit.
func (e *Editor) Doze(now time.Time, why signals.Why, length *time.Duration) {
	e.change(now, events.StateDozing, why)
	e.DozedAt, e.Node, e.Shrunk = e.ChangedAt, e.Task.Sandbox.Node, true
	if e.LimitDoze(length); why.Reason != signals.ReasonIdle {
		// Traffic on a port from before the request is no reason to thaw.
		e.ActiveAt = e.ChangedAt
	}
	e.conclude(&signals.Notice{State: events.StateDozing}, 0)
	e.Save()
	e.publishState()
}

// LimitDoze sets how long the present doze may last in all, with nil for no limit.
func (r *Record) LimitDoze(length *time.Duration) {
	if r.SuspendAt = (time.Time{}); length != nil {
		r.SuspendAt = r.DozedAt.Add(*length)
	}
}

// DozedBy returns how long the session has dozed in all, by a time.
func (r *Record) DozedBy(now time.Time) time.Duration {
	if r.Dozes() {
		return r.Dozed + max(0, now.Sub(r.ChangedAt))
	}
	return r.Dozed
}

// leaveDoze forgets what a new state has no use for.
func (r *Record) leaveDoze(state events.State) {
	r.SuspendAt = time.Time{}
	if state != events.StateSuspending && state != events.StateSuspended {
		r.DozedAt = time.Time{}
	}
	if !state.TakesWork() {
		r.Moving = ""
	}
}

// Restored says that the pod has its requests back.
func (e *Editor) Restored() { e.Shrunk, e.Moving, e.unsaved = false, "", true }

// FoundNoRoom says that it cannot have them back where it is.
func (e *Editor) FoundNoRoom(cause string) {
	if e.Moving == "" && e.Change.State.TakesWork() {
		e.Moving = ClipTo("there is no room for the requests that its pod gave up to doze: "+cause, maxKeptMessage)
		e.Save()
	}
}
