package record

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// Transition is a change of state, as operators are told of it.
type Transition struct {
	events.StateChange
	// Since is when the previous state began, and Spent how long it lasted.
	Since time.Time
	Spent time.Duration
	Waker Trace
}

// WriteFence saves the task's fence and notice, and publishes the state if that is still to do.
// waiting is the last input sequence that a failure to start rejects.
func (e *Editor) WriteFence(now time.Time, waiting uint64) {
	e.fileSealed()
	if notice := e.Task.Notice; notice != nil && notice.ID != e.Notice {
		// A state that a crash left unpublished goes out before it is replaced.
		e.publishState()
		e.Notice = notice.ID
		// A start that has to begin again is no news.
		if !notice.State.Starts() || notice.State != e.Change.State {
			e.change(now, notice.State, notice.Why)
		}
		e.conclude(notice, waiting)
		e.Usage.Sealed = !notice.State.HasPod() && !e.Usage.Empty()
	}
	e.Transfer = nil
	if e.Task.Kind == signals.Observe && e.Change.State.TakesWork() {
		// A record that was restored from a backup may have missed a doze.
		e.Shrunk = true
	}
	e.Save()
	// Every task returns the tickets that the record shows no use for, so a crash leaks none.
	// Whoever hears that the session has gone can count on its slots being free.
	if !e.Change.State.HoldsSlot() {
		e.Do(ReturnTicket{})
	}
	if !e.Open {
		e.Do(ReturnTicket{Open: true})
	}
	e.publishState()
	e.fileSealed()
}

// Announce records and publishes a state that the task has seen for itself.
func (e *Editor) Announce(now time.Time, state events.State, why signals.Why) {
	e.change(now, state, why)
	e.Save()
	e.publishState()
}

func (e *Editor) change(now time.Time, state events.State, why signals.Why) {
	e.advanceUsage(now)
	change, spent := &e.Change, max(0, now.Sub(e.ChangedAt))
	switch {
	case e.Dozes():
		e.Dozed += spent
	case change.State.HasPod():
		e.Awake += spent
	case change.State == events.StateSuspended:
		e.Asleep += spent
	}
	e.leaveDoze(state)
	change.Previous, change.State = change.State, state
	change.Reason, change.Message = why.Reason, why.Message
	switch state {
	case events.StateStarting:
		change.Sandbox, change.Launch = "", ""
	case events.StateResuming:
		change.Launch = events.LaunchResume
	}
	e.transitions = append(e.transitions, Transition{*change, e.ChangedAt, spent, e.Waker})
	if state.TakesWork() || state == events.StateFailed {
		e.Waker = Trace{}
	}
	e.ChangedAt, e.Unpublished, e.WaitingFor = now.UTC(), true, nil
	e.ChangeCount++
}

// conclude decides the fate of what was waiting for a state, in the same write as the state.
func (e *Editor) conclude(notice *signals.Notice, waiting uint64) {
	// stopped answers the stops that the state settles. A close is settled only by closing.
	stopped := func(suspend events.Result) {
		e.Stops = slices.DeleteFunc(e.Stops, func(stop Stop) bool {
			result := suspend
			if stop.Close {
				result = events.Result{Outcome: events.OutcomeOK}
			}
			settled := !stop.Close || notice.State == events.StateClosed
			// A purge has more to do.
			if settled && !slices.Contains(e.Purges, stop.Key) {
				e.Owed = append(e.Owed, Owed{Key: stop.Key, Result: result})
			}
			return settled
		})
	}
	lose := func(message string) {
		for _, key := range e.Unfinished {
			e.Owed = append(e.Owed, Owed{Key: key, Result: events.Result{Outcome: events.OutcomeLost, Message: message}})
		}
		e.Unfinished = nil
	}

	switch why := notice.Why; notice.State {
	case events.StateSuspending:
		if e.Change.Previous == events.StateDozing {
			// Work that could be cancelled has been. The rest is not worth a new pod to ask about.
			lose(strings.TrimSuffix("the sandbox went away while the session dozed: "+ClipTo(why.Message, maxKeptMessage), ": "))
		}
	case events.StateDozing, events.StateSuspended:
		stopped(events.Result{Outcome: events.OutcomeOK})
	case events.StateFailed:
		stopped(events.Result{Outcome: events.OutcomeFailed, Reason: why.Reason, Message: ClipTo(why.Message, maxKeptMessage)})
		if why.Reason != signals.ReasonSuspendFailed {
			lose("the sandbox went away and did not come back")
			if e.Wake = false; e.Deadline.WakingFrom != "" {
				e.Pause(e.Deadline.WakingFrom)
			}
			if e.Refusal == nil || e.Refusal.Reason != events.ReasonSessionClosed || e.Refusal.Through <= e.Input.Sequence {
				e.Refusal = &Refusal{Through: waiting, Control: e.WaitingControl, Reason: why.Reason, Message: why.Message}
			}
		}
	case events.StateClosed:
		stopped(events.Result{Outcome: events.OutcomeCancelled, Message: "the session was closed first"})
		lose("the sandbox was deleted before it reported an outcome")
		e.Shed()
		e.Open, e.Wake, e.Hostname, e.Paused, e.Deadline = false, false, "", "", Deadline{}
		e.NoteClose(e.ChangedAt)
	}
}

func (e *Editor) publishState() {
	if e.Unpublished {
		// The time keeps ids apart should the record ever be forgotten and the count start again.
		e.Do(PublishState{ID: fmt.Sprintf("state-%d-%d", e.OpenedAt.UnixMilli(), e.ChangeCount), At: e.ChangedAt, Change: e.Change})
		e.Unpublished, e.unsaved = false, true
	}
}

// Closing reports whether a close is under way.
func (r *Record) Closing() bool {
	return r.Change.State == events.StateClosing || slices.ContainsFunc(r.Stops, func(stop Stop) bool { return stop.Close })
}

// Shed drops what is large in a record and of no use to a closed session.
func (r *Record) Shed() { r.Env, r.ContainerEnv, r.Alarms, r.Annotations = nil, nil, nil, nil }

// NeedsSlot reports whether the session must pass the quota of awake sessions before it may start.
func (r *Record) NeedsSlot() bool {
	return !r.Change.State.HoldsSlot() || r.Change.State == events.StateQueued
}

// WithoutSlot says what a session is to do that needs a sandbox, while as many others are awake as
// may be. patience is how long it may be queued.
func (r *Record) WithoutSlot(now time.Time, awake int, patience time.Duration) (signals.Want, signals.Why) {
	why := signals.Why{Reason: signals.ReasonQuota, Message: fmt.Sprintf("the tenant may have %d awake at once", awake)}
	if r.Change.State == events.StateQueued && now.Sub(r.ChangedAt) >= patience {
		why.Message += fmt.Sprintf(", and none made room within %s", events.Duration(patience))
		return signals.WantFailure, why
	}
	return signals.WantSlot, why
}
