package lifecycle

import (
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

func (m *machine) taskDone(result signals.TaskDone) {
	if m.Task != nil && m.Task.MayServe && result.Sandbox.Phase != "" {
		m.serving(signals.Serving{Fence: m.Task.Fence, Facts: result.Facts, Sandbox: result.Sandbox})
	}
	task := m.Task
	if task == nil {
		return
	}
	if m.Phase == Failed && m.Facts.Workspace != result.Facts.Workspace {
		// A task that failed had put the sandbox to use, so its release is not to be given up on.
		m.Accepted = false
	}
	m.Task, m.Facts = nil, result.Facts
	if task.Notice != nil && m.Notice != nil && task.Notice.ID == m.Notice.ID {
		m.Notice = nil
	}
	if !m.Facts.Open && m.Phase != Loading && m.Phase != Closed {
		// The record has been lost, or does not bear out the close that was begun. All that was known went by it.
		m.enter(Loading, signals.Why{})
		m.Notice, m.Log.Unread, m.Log.Behind = nil, true, true
		return
	}
	switch task.Kind {
	case signals.Triage:
		m.logRead(result)
	case signals.Queue, signals.Serve:
		m.Act, m.Deadline, m.NudgeAt, m.Evict = Attempts{}, time.Time{}, time.Time{}, nil
		m.logRead(result)
	case signals.Observe:
		m.checked(result.Sandbox)
	case signals.Shrink:
		m.Act, m.Accepted = Attempts{}, true
		m.checked(result.Sandbox)
	case signals.Stow:
		m.stowed(result)
	case signals.Update:
		m.Act = Attempts{}
	case signals.Alarm:
		m.Alarm = Attempts{}
	default:
		m.accepted(task, result.Sandbox)
	}
}

func (m *machine) logRead(result signals.TaskDone) {
	m.Log.Behind, m.Log.Retry = !result.Drained, Attempts{}
	m.stowUnlessWanted(result)
	if m.Phase == Loading || m.Phase == Closed || m.Phase == Dozing && m.Facts.State != events.StateDozing {
		m.followRecord()
	}
	switch {
	case m.Phase == Closing || m.Phase == Closed:
	case m.Phase == Asleep && m.Notice != nil:
		// The session fell asleep during the read. The next one announces that, and asks again.
	case m.needsRunner(result.Want):
		m.reachDozer()
	case result.Want == signals.WantDoze:
		m.becomeDozing()
	case result.Want == signals.WantClose:
		m.becomeClosing(result.Why)
	case result.Want == signals.WantSuspend && m.Phase != Suspending:
		m.becomeSuspending(result.Why)
	case result.Want == signals.WantSlot && (m.Phase == Asleep || m.Phase == Failed):
		m.becomeQueued(result.Why)
	case result.Want == signals.WantFailure && m.Phase == Queued:
		m.becomeFailed(result.Why.Message)
	case result.Want == signals.WantSandbox && (m.Phase == Asleep || m.Phase == Failed || m.Phase == Queued), result.Want == signals.WantAnother:
		m.becomeStarting(signals.Why{})
	case result.Want == signals.WantCheck:
		m.Doubt = true
	}
}

func (m *machine) taskFailed(failure signals.TaskFailed) {
	task := m.Task
	if task == nil {
		return
	}
	m.Task, m.Fence = nil, max(m.Fence, failure.Fence)
	switch task.Kind {
	case signals.Triage:
		if m.Log.failReading(m.now); task.MayServe {
			m.loseTrack()
		}
		return
	case signals.Alarm:
		m.Alarm = m.Alarm.failed(m.now)
		return
	case signals.Stow:
		m.stowFailed(failure)
		return
	case signals.Queue:
		m.Log.failReading(m.now)
	case signals.Serve:
		m.Doubt, m.Log.Unread = true, true
		if failure.Fault == signals.FaultOurs && m.now.Sub(task.PlannedAt) > maxBackoff {
			// It may have been attached for hours, so earlier failures are no guide.
			m.Act, m.Deadline = Attempts{}, time.Time{}
		}
	}
	m.Act = m.Act.failed(m.now)
	switch {
	case m.Phase == Closing:
		m.deleteFailed(task, failure)
	case task.Kind == signals.Observe && failure.Fault == signals.FaultRefused && m.Phase == Awake:
		m.becomeFailed(failure.Message)
	case task.Kind == signals.Observe && failure.Fault == signals.FaultRefused:
		// The next start meets the same refusal, and has someone to tell.
		m.Doubt = false
	case task.Kind == signals.Shrink:
		// The session dozes on at its full size.
		m.Accepted = failure.Fault == signals.FaultRefused
	case task.Kind == signals.Observe:
		// Time with an unreadable cluster is not held against work that may be running.
		m.Deadline = time.Time{}
	case failure.Fault == signals.FaultOurs:
	case m.Phase == Failed:
		// The waiting events are answered before the release is tried again.
		m.Act.At = m.now.Add(maxBackoff)
		if failure.Fault == signals.FaultRefused {
			// A pod that has been in use must not run on once the refusal is lifted.
			m.Accepted, m.Act.At = m.Facts.Workspace == "" && !m.Facts.Stowed, m.now.Add(refusedRetry)
		}
	case failure.Fault == signals.FaultRefused:
		m.becomeFailed(failure.Message)
	case task.Kind == signals.Update:
		// The session is as good as it was, so there is nothing to give up on.
	case m.overdue(task):
		m.timeOut(failure.Message)
	default:
		m.startDeadline()
	}
}

// deleteFailed waits out an outage, but a missing namespace or permission must not hold a session
// for ever. The reaper deletes a closed session's sandbox once it can.
func (m *machine) deleteFailed(task *signals.Task, failure signals.TaskFailed) {
	switch {
	case failure.Fault != signals.FaultRefused:
	case m.Facts.Workspace == "":
		m.Why.Message = failure.Message
		m.becomeClosed()
	case m.overdue(task):
		m.Why.Message = "the sandbox could not be deleted, and is left to the reaper: " + failure.Message
		m.becomeClosed()
	default:
		m.startDeadline()
	}
}

func (m *machine) startDeadline() {
	if m.Deadline.IsZero() && m.Facts.StartTimeout > 0 {
		m.Deadline = m.now.Add(m.Facts.StartTimeout)
	}
}

// overdue reports whether task was the last chance, given after the phase's deadline.
func (m *machine) overdue(task *signals.Task) bool {
	return !m.Deadline.IsZero() && !task.PlannedAt.Before(m.Deadline)
}

func (m *machine) timeOut(explanation string) {
	verb := "start"
	if m.Phase == Suspending {
		verb = "stop"
	}
	message := fmt.Sprintf("the sandbox did not %s within %s", verb, m.Facts.StartTimeout)
	if explanation != "" {
		message += ": " + explanation
	}
	m.becomeFailed(message)
}
