package lifecycle

import (
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// The promises of docs/guarantees.md that the lifecycle has a part in.
const (
	answered          = "answered"
	once              = "once"
	inOrder           = "in order"
	neverAsleepAtWork = "never asleep at work"
	workspaceSurvives = "the workspace survives"
	nothingSticks     = "nothing leaks, nothing sticks"
	asleepIsFree      = "asleep is free"
)

// patience is how many things may happen before the world has to be at rest.
const patience = 2000

// lost reports whether the files that the session has used are gone.
func (w *world) lost() bool {
	r := &w.record
	b, exists := w.boxes[r.incarnation]
	return r.workspace != "" && (!exists || b.deleting || !w.holdsFiles(b) || w.ephemeral && b.suspended)
}

func (w *world) holdsFiles(b box) bool {
	return b.uid == w.record.workspace && b.storage == w.record.storage && (!w.ephemeral || b.pod == w.record.pod)
}

// hadStatus reports whether the sandbox has been in a phase since a runner was last reached. The
// lifecycle cannot know what has happened since it last heard.
func (w *world) hadStatus(phase sandbox.Phase) bool {
	return slices.ContainsFunc(w.reports[w.attachedAt:], func(status sandbox.Status) bool {
		return status.Ref.Incarnation == w.record.incarnation && status.Phase == phase
	})
}

// checkNotice requires that what users are about to be told is true.
func (w *world) checkNotice(notice *signals.Notice) {
	r := &w.record
	switch notice.State {
	case events.StateClosing:
		justified := map[string]bool{
			signals.ReasonRequested:     r.closing(),
			signals.ReasonCancelled:     w.cancelled,
			signals.ReasonLifetime:      !r.closeAt.IsZero() && !r.closeAt.After(w.now),
			signals.ReasonIdle:          w.ephemeral && !r.busy,
			signals.ReasonWorkspaceLost: w.lost() || w.ephemeral && w.hadStatus(sandbox.PhaseSuspending),
		}
		w.promise(justified[notice.Why.Reason], workspaceSurvives, "the session closes for a reason that does not hold")
	case events.StateClosed:
		b, exists := w.boxes[r.incarnation]
		explained := notice.Why.Message != "" && (b.deleting || w.refusedDelete)
		// A report of absence does not say which sandbox of that name went.
		explained = explained || b.deleting && slices.Contains(w.reports, sandbox.Status{Ref: refOf(r.incarnation), Phase: sandbox.PhaseAbsent})
		w.promise(!exists || explained, nothingSticks, "the session is closed and its sandbox is still there")
	case events.StateSuspending:
		w.promise(notice.Why.Reason != signals.ReasonIdle || !r.busy, neverAsleepAtWork, "the session idles while a command runs")
	case events.StateSuspended:
		_, exists := w.boxes[r.incarnation]
		w.promise(!exists || w.hadStatus(sandbox.PhaseSuspended), asleepIsFree, "the session is suspended and its pod never went")
	}
}

// checkCall requires that a call to the provider is one that users have been told of.
func (w *world) checkCall(kind signals.TaskKind) {
	switch state := w.record.state; kind {
	case signals.Delete:
		w.promise(state == events.StateClosing, workspaceSurvives, "the sandbox is deleted and the session is not closing")
	case signals.Suspend:
		w.promise(state == events.StateSuspending, neverAsleepAtWork, "the sandbox is suspended and the session is awake")
	case signals.Start:
		w.promise(w.record.open, nothingSticks, "a sandbox is started for a closed session")
	}
}

// settle lets everything happen that is going to.
func (w *world) settle() {
	for range patience {
		if w.broken != "" || !w.progress() {
			return
		}
	}
	w.promise(false, nothingSticks, "the session never comes to rest")
}

// checkRecovery ends all faults, and requires that the session then does all its work and rests.
func (w *world) checkRecovery() {
	w.note("from here on nothing goes wrong")
	w.apiFault, w.runnerFault, w.stalled, w.quotaFull, w.badTemplate = "", "", false, false, false
	w.settle()

	r, status := &w.record, w.current()
	w.promise(len(w.log)+len(r.stops) == 0 && !r.busy, answered, "an event is left without an answer")
	w.promise(w.awaited() == nil, asleepIsFree, "a task runs on in an idle session")
	w.promise(!r.state.HasPod() && r.state != events.StateQueued && r.state != events.StateClosing,
		nothingSticks, "the session stays "+string(r.state))
	if !r.open {
		w.promise(!w.running, nothingSticks, "a closed session keeps its workflow")
		w.promise(len(w.boxes) == 0 || w.refusedDelete, nothingSticks, "a closed session keeps a sandbox")
		return
	}
	w.promise(w.wakeAt.IsZero() || w.wakeAt.Equal(r.alarmAt) || w.wakeAt.Equal(r.closeAt), asleepIsFree, "a timer runs for nothing")
	for _, due := range []time.Time{r.alarmAt, r.closeAt} {
		w.promise(due.IsZero() || !w.wakeAt.IsZero() && !w.wakeAt.After(due), nothingSticks, "no timer is set for an alarm or the lifetime")
	}
	if !w.missed {
		// An unused sandbox that the cluster refused to delete waits for the next event, not a timer.
		w.promise(status.PodUID == "" || w.refusedDelete && r.workspace == "", asleepIsFree, "the session rests and has a pod")
		w.promise(!w.lost(), workspaceSurvives, "the workspace is gone and the session does not say so")
	}
}

// checkClose requires that a forced close works. The cluster may go on refusing or stalling, and
// the runner and the watcher may stay away; only an outage of the API server has to end.
func (w *world) checkClose() {
	w.note("from here on Lullwake's own services work, and a forced close is sent")
	if w.apiFault == signals.FaultUnavailable {
		w.apiFault = ""
	}
	w.publish(closeByControl)
	w.settle()
	w.promise(!w.record.open && !w.running, nothingSticks, "the session does not close")
	w.promise(len(w.log) == 0, answered, "an event is left without an answer")
}
