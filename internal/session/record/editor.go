// Package record has what is stored of a session, its [Record] and its ledger's [Entry] values, and
// the rules by which a task changes the record.
//
// It does no I/O and reads no clock. An [Editor] changes its copy at once, and lists the effects
// that make the change last. They are to be carried out in order, and one that fails ends the task:
// the copy is then ahead of what is stored, and the next task starts from that.
package record

import (
	"fmt"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// An Effect is something for the caller to do: a type of this file, or of package inbox.
type Effect any

// Save writes the record, unless another task has since this one last did.
type Save struct {
	Record Record
	// Transitions are those that it is the first to have.
	Transitions []Transition
	Counted     Counted
}

// PublishState sends a state event.
type PublishState struct {
	ID     string
	At     time.Time
	Change events.StateChange
}

// ReturnTicket gives up the session's place among the open sessions, or else among the awake.
type ReturnTicket struct{ Open bool }

// SendAlarm appends to the input what the ledger's entry has for an alarm. [Editor.AlarmSent] answers it.
type SendAlarm struct{ events.Alarm }

// Editor is one task's exclusive use of a session's record.
type Editor struct {
	*Record
	Task signals.Task
	// WaitingControl is the last sequence of the control log that a failure to start rejects.
	WaitingControl uint64

	// unsaved says that the record has changes that can wait, because redoing them is harmless.
	unsaved     bool
	transitions []Transition
	counted     Counted
	effects     []Effect
	notes       []Note
	notedBytes  int
	// missed says that the task has not marked the spare that it took.
	missed bool
}

// SupersededError says that a later task holds the record.
type SupersededError struct{ Fence uint64 }

func (e SupersededError) Error() string {
	return fmt.Sprintf("superseded by the task with fence %d", e.Fence)
}

// Edit gives a task the record. [Editor.WriteFence] must come before it changes anything else.
func Edit(r *Record, task signals.Task) (*Editor, error) {
	if r.Fence > task.Fence {
		return nil, SupersededError{r.Fence}
	}
	r.Fence = task.Fence
	return &Editor{Record: r, Task: task, unsaved: true}, nil
}

// Do lists an effect.
func (e *Editor) Do(effect Effect) { e.effects = append(e.effects, effect) }

// Pending reports whether effects are listed.
func (e *Editor) Pending() bool { return len(e.effects) > 0 }

// Effects hands over those that are listed.
func (e *Editor) Effects() (effects []Effect) {
	effects, e.effects = e.effects, nil
	return effects
}

// Save has the record written as it is now, whatever is changed before that is done.
func (e *Editor) Save() {
	r := *e.Record
	r.Closes, r.Owed, r.Alarms = slices.Clone(r.Closes), slices.Clone(r.Owed), slices.Clone(r.Alarms)
	r.Unfinished, r.Stops = slices.Clone(r.Unfinished), slices.Clone(r.Stops)
	r.Input.Ahead, r.Control.Ahead = slices.Clone(r.Input.Ahead), slices.Clone(r.Control.Ahead)
	r.Awaited, r.Purges = slices.Clone(r.Awaited), slices.Clone(r.Purges)
	r.Notes, e.notes, e.notedBytes = e.notes, nil, 0
	e.Do(Save{r, e.transitions, e.counted})
	e.unsaved, e.transitions, e.counted = false, nil, Counted{}
}

// SaveLater notes a change that can wait for [Editor.SaveChanges].
func (e *Editor) SaveLater() { e.unsaved = true }

// SaveChanges saves the record if anything has waited.
func (e *Editor) SaveChanges() {
	if e.unsaved {
		e.Save()
	}
}

// Facts adds to the worker's settings what the lifecycle needs of the record.
func (e *Editor) Facts(facts signals.Facts) signals.Facts {
	facts.Open, facts.State = e.Open, e.Change.State
	facts.Why = signals.Why{Reason: e.Change.Reason, Message: e.Change.Message}
	facts.Ref, facts.Workspace, facts.Pod = e.Ref(e.Task.Address), e.Workspace, e.Pod
	facts.Storage, facts.Ephemeral, facts.Amended = e.Storage, e.Ephemeral, e.Amended && e.AmendAt.IsZero()
	facts.IdleTimeout, facts.CloseAt = e.IdleTimeout, e.LifetimeEnd()
	facts.SuspendAt, facts.Frozen = e.SuspendAt, e.Dozes() && len(e.Unfinished) > 0
	facts.Stows, facts.Stowed, facts.Sheds = facts.Stows && !e.sheds(), e.Stowed, e.sheds()
	facts.AlarmAt = Earliest(e.AlarmAt(), e.ReadBy(), e.NextAmend())
	return facts
}

// Moot reports whether the task was planned on what no longer holds, and then returns its result.
func (e *Editor) Moot(now time.Time, settings signals.Facts) (done signals.TaskDone, moot bool) {
	if !e.Open && e.Task.Kind != signals.Triage && e.Task.Kind != signals.Alarm {
		// The record has been lost, and a blank one names no sandbox.
		return signals.TaskDone{Facts: e.Facts(settings)}, true
	}
	why := e.Task.Close
	if notice := e.Task.Notice; notice != nil && notice.State == events.StateClosing {
		why = &notice.Why
	}
	// The lifetime has changed since the workflow last heard. Blank facts have it read the record afresh.
	return signals.TaskDone{Facts: settings}, e.tooSoon(now, why) && !e.Closing()
}

// CloseDue says why the task is to close the session, or is nil. An event that it took may have put that off.
func (e *Editor) CloseDue(now time.Time) *signals.Why {
	if e.tooSoon(now, e.Task.Close) {
		return nil
	}
	return e.Task.Close
}

func (e *Editor) tooSoon(now time.Time, why *signals.Why) bool {
	return why != nil && why.Reason == signals.ReasonLifetime && !e.Reached(now, e.LifetimeEnd())
}

// Clock allows for Temporal's clock being ahead of the worker's.
func (e *Editor) Clock(now time.Time) time.Time {
	if now.After(e.Task.PlannedAt) {
		return now
	}
	return e.Task.PlannedAt
}

// Reached reports whether a timer is set and has run out.
func (e *Editor) Reached(now, at time.Time) bool { return !at.IsZero() && !at.After(e.Clock(now)) }
