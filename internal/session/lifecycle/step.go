package lifecycle

import (
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// nudgeInterval paces nudges to a Serve task that has not yet started, or not yet returned.
const nudgeInterval = time.Second

// Step applies inputs in order and plans what follows. It does not change what s points to.
func Step(s State, now time.Time, inputs ...signals.Input) (State, Effects) {
	m := machine{State: s, now: now}
	for _, in := range inputs {
		m.apply(in)
	}
	m.plan()
	return m.State, m.effects
}

type machine struct {
	State
	now     time.Time
	effects Effects
}

func (m *machine) plan() {
	switch {
	case m.Task != nil:
		if m.Task.Kind == signals.Serve {
			m.planNudge()
		}
	case m.Nudging:
		// Its reply must not be taken for one from the next Serve.
	case m.Yielding:
		m.Version, m.Yielding, m.effects.Continue = Version, false, true
	default:
		m.planTask()
	}
}

func (m *machine) planTask() {
	m.Doubt = m.Doubt || m.Stirred && (m.Phase == Asleep || m.Phase == Failed)
	if m.Phase == Dozing {
		m.planDoze()
	}
	// A runner that can be reached first gets to cancel its work and report on it.
	if why := m.closeDue(); why != nil && (m.Phase != Awake || m.Doubt) {
		m.becomeClosing(*why)
	}
	// The phase's own task goes first, so that a flood of doorbells cannot starve it.
	if kind := m.phaseTask(); kind != "" && m.due(m.Act.At) {
		m.launch(kind)
		return
	}
	// The log is read in between because a cancel or a forced close may be waiting in it.
	if m.Log.Unread && m.Phase != Closing && m.due(m.Log.Retry.At) {
		m.launch(signals.Triage)
		return
	}
	if at := m.Facts.AlarmAt; !at.IsZero() && m.Phase != Closing && !m.thawing() && m.due(at) && m.due(m.Alarm.At) {
		m.launch(signals.Alarm)
		return
	}
	m.effects.Done = m.Phase == Closed && !m.Log.Unread
}

// phaseTask is the task that moves the phase on. Repeating it is also the fallback read that
// ends a wait when no watcher does.
func (m *machine) phaseTask() signals.TaskKind {
	switch {
	case m.Phase == Queued:
		return signals.Queue
	case m.Phase == Starting:
		return signals.Start
	case m.stows() && m.Stowing.Paused:
	case m.stows():
		return signals.Stow
	case m.Phase == Suspending:
		return signals.Suspend
	case m.Phase == Closing:
		return signals.Delete
	case m.Doubt && (m.Phase != Failed || m.Notice == nil):
		// A failure is announced before whatever the read leads to.
		return signals.Observe
	case m.Phase == Awake:
		return signals.Serve
	case m.Phase == Dozing && !m.Accepted && !m.Log.Unread:
		return signals.Shrink
	case m.Phase == Failed && !m.Accepted:
		return signals.Release
	case m.Phase == Asleep && m.Facts.Amended && !m.Log.Unread:
		// Waiting events go first, and a start would do the same.
		return signals.Update
	}
	return ""
}

func (m *machine) launch(kind signals.TaskKind) {
	task := &signals.Task{
		Kind: kind, Address: m.Address, Fence: m.nextFence(), PlannedAt: m.now,
		TraceParent: m.Log.TraceParent,
	}
	// A failure rejects the waiting events, so only the log's reader can record it.
	if m.Phase != Failed || kind == signals.Triage {
		task.Notice = m.Notice
	}
	switch kind {
	case signals.Triage:
		task.SkipTo, task.MayServe, task.Evict = m.Log.startReading(), m.mayServe(), m.Evict
		if task.MayDoze = task.MayServe; task.MayServe && m.Phase == Dozing {
			task.Sandbox = m.Sandbox
		}
	case signals.Queue:
		task.SkipTo = m.Log.startReading()
	case signals.Serve:
		task.SkipTo, task.Sandbox, task.Close = m.Log.startReading(), m.Sandbox, m.closeDue()
		task.IdleTimeout, task.CloseAt = m.Facts.IdleTimeout, m.Facts.CloseAt
		task.MayDoze, task.Evict = m.Version >= 2, m.Evict
		m.armIdleTimer()
	case signals.Stow:
		task.MayYield = m.Stowing.Pauses < maxStowPauses
	case signals.Update, signals.Alarm:
	default:
		m.Early, m.Stirred = nil, false
	}
	m.Task, m.effects = task, Effects{Task: task}
	if kind == signals.Serve {
		m.planNudge()
	}
}

// nextFence follows the clock, which puts it above any that a terminated workflow gave out
// and never wrote down.
func (m *machine) nextFence() uint64 {
	m.Fence = max(m.Fence+1, uint64(max(m.now.UnixMilli(), 0)))
	return m.Fence
}

// closeDue says why the session has to close whatever it is doing, or nil.
func (m *machine) closeDue() *signals.Why {
	switch {
	case m.Phase == Loading || m.Phase == Closing || m.Phase == Closed:
		return nil
	case m.Cancelled:
		return &signals.Why{Reason: signals.ReasonCancelled, Message: "the session's workflow was cancelled"}
	case !m.Facts.CloseAt.IsZero() && m.due(m.Facts.CloseAt):
		return &signals.Why{Reason: signals.ReasonLifetime, Message: "the session reached its maximum lifetime"}
	}
	return nil
}

// armIdleTimer keeps a timer that is already running, unless the timeout is now shorter.
func (m *machine) armIdleTimer() {
	latest := m.now.Add(m.Facts.IdleTimeout)
	switch {
	case m.Facts.IdleTimeout == 0:
		m.IdleAt = time.Time{}
	case m.IdleAt.IsZero() || m.IdleAt.After(latest):
		m.IdleAt = m.now
		if m.Facts.Pod != m.Sandbox.PodUID {
			m.IdleAt = latest
		}
	}
}

func (m *machine) planNudge() {
	if m.Nudging || m.Task.Close != nil {
		return
	}
	nudge := signals.Nudge{
		Address: m.Address, Fence: m.Task.Fence,
		Close: m.closeDue(), Sleep: !m.IdleAt.IsZero() && m.due(m.IdleAt), Yield: m.Yielding,
	}
	if (nudge.Close != nil || nudge.Sleep || nudge.Yield) && m.due(m.NudgeAt) {
		m.Nudging, m.effects.Nudge = true, &nudge
	}
}

func (m *machine) nudged(reply signals.Nudged) {
	m.Nudging = false
	if reply.IdleIn == 0 || m.Yielding {
		m.NudgeAt = m.now.Add(nudgeInterval)
	}
	if reply.IdleIn > 0 && !m.IdleAt.IsZero() {
		m.IdleAt = m.now.Add(reply.IdleIn)
	}
}

// due reports whether t has come. If not, it asks to be woken at t.
func (m *machine) due(t time.Time) bool {
	if wakeAt := &m.effects.WakeAt; t.After(m.now) && (wakeAt.IsZero() || t.Before(*wakeAt)) {
		*wakeAt = t
	}
	return !t.After(m.now)
}

// Effects is what the caller of [Step] has to do.
type Effects struct {
	// Task is to be started, and its end reported as [signals.TaskDone] or [signals.TaskFailed].
	Task *signals.Task
	// Nudge is to be sent to the Serve task in flight, and the reply reported as [signals.Nudged].
	Nudge *signals.Nudge
	// WakeAt is when to step again, inputs or none. It replaces the time given before; zero is never.
	WakeAt time.Time
	// Continue says to go on in a new run with the returned State.
	Continue bool
	// Done says that the session is closed and its log is read to the end.
	Done bool
}

// apply is a switch because Temporal's determinism checker does not follow an interface's methods.
func (m *machine) apply(in signals.Input) {
	switch in := in.(type) {
	case signals.Doorbell:
		if m.Log.ring(in); in.Evict != nil && (m.Phase == Dozing || m.Phase == Loading) {
			m.Evict = in.Evict
		}
	case signals.Observed:
		m.observed(sandbox.Status(in))
	case signals.Cancelled:
		m.Cancelled = true
	case signals.Yield:
		m.Yielding = true
	case signals.Nudged:
		m.nudged(in)
	case signals.Serving:
		m.serving(in)
	case signals.TaskDone:
		m.taskDone(in)
	case signals.TaskFailed:
		m.taskFailed(in)
	}
}
