package session

import (
	"fmt"
	"time"
)

func (m *machine) taskDone(result TaskDone) {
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
		m.enter(Loading, Cause{})
		m.Notice, m.Log.Unread, m.Log.Behind = nil, true, true
		return
	}
	switch task.Kind {
	case Triage:
		m.logRead(result)
	case Queue, Serve:
		m.Act, m.Deadline, m.NudgeAt = Attempts{}, time.Time{}, time.Time{}
		m.logRead(result)
	case Observe:
		m.checked(result.Sandbox)
	case Update:
		m.Act = Attempts{}
	case Alarm:
		m.Alarm = Attempts{}
	default:
		m.accepted(task, result.Sandbox)
	}
}

func (m *machine) logRead(result TaskDone) {
	m.Log.finishReading(result.Drained)
	if m.Phase == Loading || m.Phase == Closed {
		m.followRecord()
	}
	switch {
	case m.Phase == Closing || m.Phase == Closed:
	case m.Phase == Asleep && m.Notice != nil:
		// The session fell asleep during the read. The next one announces that, and asks again.
	case result.Want == WantClose:
		m.becomeClosing(result.Cause)
	case result.Want == WantSuspend && m.Phase != Suspending:
		m.becomeSuspending(result.Cause)
	case result.Want == WantSlot && (m.Phase == Asleep || m.Phase == Failed):
		m.becomeQueued(result.Cause)
	case result.Want == WantFailure && m.Phase == Queued:
		m.becomeFailed(result.Cause.Message)
	case result.Want == WantSandbox && (m.Phase == Asleep || m.Phase == Failed || m.Phase == Queued), result.Want == WantAnother:
		m.becomeStarting(Cause{})
	case result.Want == WantCheck:
		m.Doubt = true
	}
}

func (m *machine) taskFailed(failure TaskFailed) {
	task := m.Task
	if task == nil {
		return
	}
	m.Task, m.Fence = nil, max(m.Fence, failure.Fence)
	switch task.Kind {
	case Triage:
		m.Log.failReading(m.now)
		return
	case Alarm:
		m.Alarm = m.Alarm.failed(m.now)
		return
	case Queue:
		m.Log.failReading(m.now)
	case Serve:
		m.Doubt, m.Log.Unread = true, true
		if failure.Fault == FaultOurs && m.now.Sub(task.PlannedAt) > maxBackoff {
			// It may have been attached for hours, so earlier failures are no guide.
			m.Act, m.Deadline = Attempts{}, time.Time{}
		}
	}
	m.Act = m.Act.failed(m.now)
	switch {
	case m.Phase == Closing:
		m.deleteFailed(task, failure)
	case task.Kind == Observe && failure.Fault == FaultRefused && m.Phase == Awake:
		m.becomeFailed(failure.Message)
	case task.Kind == Observe && failure.Fault == FaultRefused:
		// The next start meets the same refusal, and has someone to tell.
		m.Doubt = false
	case task.Kind == Observe:
		// Time with an unreadable cluster is not held against work that may be running.
		m.Deadline = time.Time{}
	case failure.Fault == FaultOurs:
	case m.Phase == Failed:
		// The waiting events are answered before the release is tried again.
		m.Act.At = m.now.Add(maxBackoff)
		if failure.Fault == FaultRefused {
			// A pod that has been in use must not run on once the refusal is lifted.
			m.Accepted, m.Act.At = m.Facts.Workspace == "", m.now.Add(refusedRetry)
		}
	case failure.Fault == FaultRefused:
		m.becomeFailed(failure.Message)
	case task.Kind == Update:
		// The session is as good as it was, so there is nothing to give up on.
	case m.overdue(task):
		m.timeOut(failure.Message)
	default:
		m.startDeadline()
	}
}

// deleteFailed waits out an outage, but a missing namespace or permission must not hold a session
// for ever. The reaper deletes a closed session's sandbox once it can.
func (m *machine) deleteFailed(task *Task, failure TaskFailed) {
	switch {
	case failure.Fault != FaultRefused:
	case m.Facts.Workspace == "":
		m.Cause.Message = failure.Message
		m.becomeClosed()
	case m.overdue(task):
		m.Cause.Message = "the sandbox could not be deleted, and is left to the reaper: " + failure.Message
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
func (m *machine) overdue(task *Task) bool {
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
