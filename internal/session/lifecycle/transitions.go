package lifecycle

import (
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Every change of phase goes through one of the functions in this file.

func (m *machine) enter(phase Phase, why signals.Why) {
	m.Phase, m.Why = phase, why
	m.Act, m.Deadline, m.IdleAt = Attempts{}, time.Time{}, time.Time{}
	m.Accepted, m.Doubt, m.Early, m.Stowing = false, false, nil, Stowing{}
	if phase != Dozing && phase != Loading && phase != Awake {
		m.Evict = nil
	}
}

func (m *machine) announce(state events.State) {
	m.Notice = &signals.Notice{ID: m.nextFence(), State: state, Why: m.Why}
}

// rest announces a state that holds until the next event. Reading the log records it, and
// finds whatever arrived on the way there.
func (m *machine) rest(state events.State) {
	m.announce(state)
	m.Log.Unread = true
}

func (m *machine) becomeQueued(why signals.Why) {
	m.enter(Queued, why)
	m.announce(events.StateQueued)
}

func (m *machine) becomeStarting(why signals.Why) {
	m.enter(Starting, why)
	if m.Facts.Workspace == "" && !m.Facts.Stowed {
		m.announce(events.StateStarting)
	} else {
		m.announce(events.StateResuming)
	}
}

// becomeAwake announces nothing: Serve tells running from idle once the runner has answered.
// The start deadline holds until then.
func (m *machine) becomeAwake(status sandbox.Status) {
	deadline := m.Deadline
	m.enter(Awake, signals.Why{})
	m.Sandbox, m.Deadline = status, deadline
}

// becomeDozing announces nothing, as Serve has. Shrink reads the sandbox, so no earlier report matters.
func (m *machine) becomeDozing() {
	m.enter(Dozing, m.Facts.Why)
	m.Log.Unread, m.Stirred, m.Act.At = true, false, m.now.Add(shrinkAfter)
}

// reachDozer has a Serve task attach to a dozer's runner. To users it dozes until that says otherwise.
func (m *machine) reachDozer() {
	doubt := m.Doubt || m.Stirred
	m.enter(Awake, signals.Why{})
	m.Doubt, m.IdleAt = doubt, m.now.Add(m.Facts.IdleTimeout)
}

func (m *machine) becomeSuspending(why signals.Why) {
	m.enter(Suspending, why)
	m.announce(events.StateSuspending)
}

func (m *machine) becomeAsleep() {
	m.enter(Asleep, m.whyAsleep())
	m.rest(events.StateSuspended)
}

func (m *machine) becomeFailed(message string) {
	reason := signals.ReasonStartFailed
	switch m.Phase {
	case Suspending:
		reason = signals.ReasonSuspendFailed
	case Queued:
		reason = signals.ReasonQuota
	}
	m.enter(Failed, signals.Why{Reason: reason, Message: message})
	m.rest(events.StateFailed)
}

func (m *machine) becomeClosing(why signals.Why) {
	m.enter(Closing, why)
	m.announce(events.StateClosing)
	m.Cancelled = false
}

func (m *machine) becomeClosed() {
	m.enter(Closed, m.Why)
	m.rest(events.StateClosed)
	m.Sandbox = sandbox.Status{}
}

// followRecord takes up the phase that the record shows, for a workflow that has just started
// or a session that has just been opened.
func (m *machine) followRecord() {
	phase := Asleep
	switch state := m.Facts.State; {
	case !m.Facts.Open:
		phase, m.Cancelled = Closed, false
	case state == events.StateQueued:
		phase = Queued
	case state.Starts():
		phase = Starting
	case state.TakesWork():
		phase = Awake
	case state == events.StateDozing && m.Version >= 2:
		phase = Dozing
	case state == events.StateSuspending:
		phase = Suspending
	case state == events.StateFailed:
		phase = Failed
	case state == events.StateClosing:
		phase = Closing
	}
	m.enter(phase, m.Facts.Why)
	// Reports from while there was no workflow are not sent again.
	m.Doubt = phase == Awake || phase == Dozing || phase == Asleep && m.Facts.Workspace != ""
}
