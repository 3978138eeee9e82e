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
	m.Task, m.Facts = nil, result.Facts
	if task.Notice != nil && m.Notice != nil && task.Notice.ID == m.Notice.ID {
		m.Notice = nil
	}
	switch task.Kind {
	case Triage:
		m.logRead(result)
	case Serve:
		m.Act, m.Deadline, m.NudgeAt = Attempts{}, time.Time{}, time.Time{}
		m.logRead(result)
	case Observe:
		m.checked(result.Sandbox)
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
	case result.Want == WantClose:
		m.becomeClosing(result.Cause)
	case result.Want == WantSuspend && m.Phase != Suspending:
		m.becomeSuspending(result.Cause)
	case result.Want == WantSandbox && (m.Phase == Asleep || m.Phase == Failed):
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
	if task.Kind == Triage {
		m.Log.failReading(m.now)
		return
	}
	m.Act = m.Act.failed(m.now)
	if task.Kind == Serve {
		m.Doubt, m.Log.Unread = true, true
	}
	switch {
	case m.Phase == Closing && failure.Fault == FaultRefused && m.Facts.Workspace == "":
		// A missing namespace or permission must not hold a session that never had a sandbox.
		m.Cause.Message = failure.Message
		m.becomeClosed()
	case task.Kind == Observe || m.Phase == Closing:
		// An unreadable cluster is no reason to give up on running work, or on cleaning up.
	case m.Phase == Failed:
		m.Accepted = failure.Fault == FaultRefused
		if m.Act.Failures == 1 {
			// Answer the waiting events before trying again.
			m.Act = m.Act.failed(m.now)
		}
	case failure.Fault == FaultOurs:
		if task.Kind == Serve {
			// It may have been attached for hours.
			m.Deadline = time.Time{}
		}
	case failure.Fault == FaultRefused:
		m.becomeFailed(failure.Message)
	case m.overdue(task):
		m.timeOut(failure.Message)
	}
}

// overdue starts the phase's deadline, and reports whether task was a last chance after it.
func (m *machine) overdue(task *Task) bool {
	if m.Facts.StartTimeout == 0 {
		return false
	}
	if m.Deadline.IsZero() {
		m.Deadline = m.now.Add(m.Facts.StartTimeout)
	}
	return !task.PlannedAt.Before(m.Deadline)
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
