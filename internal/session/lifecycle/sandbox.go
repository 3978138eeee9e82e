package lifecycle

import (
	"cmp"
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// A watcher's report is believed only when it shows what the phase is waiting for. Any other
// news merely prompts a read from the source, so no stale report can close or fail a session.

// awaited is the sandbox phase that ends each wait.
func (p Phase) awaited() sandbox.Phase {
	switch p {
	case Starting:
		return sandbox.PhaseReady
	case Suspending:
		return sandbox.PhaseSuspended
	case Closing:
		return sandbox.PhaseAbsent
	}
	return ""
}

// accepted handles the provider's answer to Start, Suspend, Release or Delete.
func (m *machine) accepted(task *signals.Task, status sandbox.Status) {
	early := m.Early
	m.Sandbox, m.Accepted, m.Early, m.Act = status, true, nil, Attempts{}
	m.startDeadline()
	overdue := m.overdue(task)
	switch {
	case m.Phase == Failed:
		m.Doubt = m.Doubt || m.lostWorkspace(status)
	case m.Phase != Closing && m.lostWorkspace(status):
		m.becomeClosing(signals.Why{Reason: signals.ReasonWorkspaceLost, Message: m.loss(status)})
	case status.Phase == m.Phase.awaited():
		m.endWait(status)
	case m.Phase == Suspending && status.Phase == sandbox.PhaseAbsent:
		m.becomeAsleep()
	case m.Phase == Starting && status.Phase == sandbox.PhaseRefused:
		m.becomeFailed(status.Message)
	case overdue && m.Phase == Closing:
		// The cluster has taken the deletion and will finish it; the name need not wait.
		m.Why.Message = "the cluster is still deleting the sandbox: " + status.Message
		m.becomeClosed()
	case overdue:
		m.timeOut(status.Message)
	default:
		m.Act.At = m.now.Add(m.Facts.FallbackRead)
		if !m.Deadline.IsZero() && m.Deadline.Before(m.Act.At) {
			m.Act.At = m.Deadline
		}
		if early != nil {
			m.observed(*early)
		}
	}
}

func (m *machine) endWait(status sandbox.Status) {
	switch m.Phase {
	case Starting:
		m.becomeAwake(status)
	case Suspending:
		m.Sandbox = status
		m.becomeAsleep()
	case Closing:
		m.becomeClosed()
	}
}

func (m *machine) observed(report sandbox.Status) {
	starting := m.Task != nil && m.Task.Kind == signals.Start
	if starting && report.Phase == sandbox.PhaseReady && m.Facts.Ref.Spare != "" && report.Ref == m.Facts.Ref.WithSpare("") {
		// The task has done without its spare, as its result will say.
		m.Early = &report
	}
	if report.Ref != m.Facts.Ref || m.stale(report) || m.outlives(report) {
		return
	}
	awaited := m.Phase.awaited()
	if m.Phase == Dozing {
		m.Stirred = m.Stirred || m.shaken(report)
		return
	}
	m.Stirred = m.Stirred || m.Facts.Workspace != "" && (m.lostWorkspace(report) || isRunning(report))
	switch {
	case awaited == "":
		// While awake, the stream to the runner is a better witness.
	case report.Phase != awaited && !m.surprising(report):
	case m.Task != nil && m.Task.Kind == m.phaseTask():
		// Which generation to wait for is not known until the task returns.
		if m.Early == nil || m.Early.Phase != awaited || report.Phase == awaited && report.Generation >= m.Early.Generation {
			m.Early = &report
		}
	case !m.Accepted:
	case report.Phase == awaited && (m.Phase == Closing || !m.lostWorkspace(report)):
		m.endWait(report)
	case m.Act.Failures == 0:
		m.Act.At = time.Time{}
	}
}

func (m *machine) stale(report sandbox.Status) bool {
	return report.Phase != sandbox.PhaseAbsent && report.UID == m.Sandbox.UID &&
		report.Generation < m.Sandbox.Generation
}

// surprising reports whether waiting any longer would be pointless, if the report is true.
func (m *machine) surprising(report sandbox.Status) bool {
	if m.Phase == Closing {
		return false
	}
	return m.lostWorkspace(report) || report.Phase == sandbox.PhaseAbsent ||
		m.Phase == Starting && (report.Phase == sandbox.PhaseRefused || report.Phase == sandbox.PhaseSuspended) ||
		m.Phase == Suspending && report.Phase == sandbox.PhaseReady
}

// checked handles the read that settles a doubt.
func (m *machine) checked(status sandbox.Status) {
	served, dozes := m.Sandbox.PodUID, m.Facts.State == events.StateDozing
	if dozes {
		served = m.Facts.Pod
	}
	m.Sandbox, m.Doubt = status, false
	switch {
	case m.lostWorkspace(status):
		m.becomeClosing(signals.Why{Reason: signals.ReasonWorkspaceLost, Message: m.loss(status)})
	case m.Phase == Failed:
		m.Accepted = m.Accepted && !isRunning(status)
	case m.Phase == Asleep:
		if isRunning(status) {
			m.becomeStarting(signals.Why{Reason: signals.ReasonExternal, Message: "the sandbox was resumed from outside"})
		}
	case isStopped(status):
		m.becomeSuspending(signals.Why{Reason: signals.ReasonExternal, Message: "the sandbox was suspended from outside"})
	case status.Phase != sandbox.PhaseReady || served != "" && status.PodUID != served:
		why := signals.Why{Reason: signals.ReasonPodLost, Message: status.Message}
		if status.Ended.PodUID == served {
			why.Message = cmp.Or(status.Ended.Message, why.Message)
		}
		if dozes {
			// The controller makes another pod, which has nothing to keep.
			m.becomeSuspending(why)
			return
		}
		// The deadline is kept, so that a pod that dies as often as it starts ends in failure.
		deadline := m.Deadline
		m.becomeStarting(why)
		m.Deadline = deadline
	}
}

func (m *machine) lostWorkspace(status sandbox.Status) bool { return m.loss(status) != "" }

// loss says how the status shows the workspace to be gone, or is empty if it does not.
func (m *machine) loss(status sandbox.Status) string {
	replaced := func(was, is string) bool { return was != "" && is != "" && is != was }
	switch facts := m.Facts; {
	case facts.Workspace == "":
	case status.Phase == sandbox.PhaseAbsent || status.Phase == sandbox.PhaseDeleting || replaced(facts.Workspace, status.UID):
		return "the sandbox was deleted, and its workspace with it"
	case replaced(facts.Storage, status.Storage):
		return "a volume of the sandbox was deleted"
	case facts.Ephemeral && (replaced(facts.Pod, status.PodUID) || isStopped(status)):
		const lost = "the pod was lost, and its ephemeral workspace with it"
		if m.Why.Reason == signals.ReasonPodLost && m.Why.Message != "" {
			return lost + ": " + m.Why.Message
		}
		return lost
	}
	return ""
}

func isStopped(status sandbox.Status) bool {
	return status.Phase == sandbox.PhaseSuspending || status.Phase == sandbox.PhaseSuspended
}

func isRunning(status sandbox.Status) bool {
	return status.Phase == sandbox.PhasePending || status.Phase == sandbox.PhaseReady
}
