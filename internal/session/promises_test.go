package session_test

import (
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/lifecycle"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// The promises of docs/guarantees.md that the core has a part in, and four of its other pages.
const (
	answered          = "answered"
	once              = "once"
	inOrder           = "in order"
	neverAsleepAtWork = "never asleep at work"
	workspaceSurvives = "the workspace survives"
	nothingSticks     = "nothing leaks, nothing sticks"
	asleepIsFree      = "asleep is free"
	judged            = "judged"
	cancelsHold       = "cancels hold"
	alarmsRing        = "alarms ring"
	sparesHold        = "spares hold"
)

// patience is how many things may happen before the world has to be at rest.
const patience = 20_000

// lost reports whether the files that the session has used are gone.
func (w *world) lost() bool {
	r := &w.record
	b, exists := w.boxes[r.Incarnation]
	return r.Workspace != "" && (!exists || b.deleting || !w.holdsFiles(b) || w.record.Ephemeral && b.suspended)
}

func (w *world) holdsFiles(b box) bool {
	return b.uid == w.record.Workspace && b.storage == w.record.Storage && (!w.record.Ephemeral || b.pod == w.record.Pod)
}

// hadStatus reports whether the sandbox has been in a phase since a runner was last reached. The
// lifecycle cannot know what has happened since it last heard.
func (w *world) hadStatus(phase sandbox.Phase) bool {
	return slices.ContainsFunc(w.reports[w.attachedAt:], func(status sandbox.Status) bool {
		return status.Ref.Incarnation == w.record.Incarnation && status.Phase == phase
	})
}

func (w *world) checkStep(effects lifecycle.Effects) {
	if task := effects.Task; task != nil {
		w.promise(w.awaited() == nil, once, "two tasks are in flight")
		w.promise(task.Fence > w.lastFence, once, "a fence did not rise")
		w.lastFence = task.Fence
	}
	w.promise(effects.Nudge == nil || w.nudge == nil, nothingSticks, "two nudges are in flight")
	if effects.Done || effects.Continue {
		w.promise(w.awaited() == nil && effects.Task == nil && w.nudge == nil && effects.Nudge == nil, nothingSticks, "the run ended with something in flight")
	}
	if effects.Done {
		unread := slices.ContainsFunc(w.sent, func(s sent) bool {
			return !s.answered && (s.log != w.input.id || !slices.Contains(w.unrung, s.Cause.Sequence))
		})
		w.promise(!unread, answered, "the workflow ended with an event that will not ring again")
		w.promise(!w.record.Open, nothingSticks, "the workflow ended while the session is open")
	}
}

// checkSave looks at a record that is about to replace the stored one.
func (a *attempt) checkSave(save record.Save) {
	a.promise(save.Record.Fence >= a.record.Fence, once, "a superseded task has written the record")
	switch {
	case save.Record.Stowed && !a.record.Stowed:
		a.checkStow(&save.Record)
	case save.Record.Incarnation == a.record.Incarnation && a.record.Workspace != "" && (a.record.Open || len(a.record.Purges) == 0):
		a.promise(save.Record.Workspace == a.record.Workspace, workspaceSurvives, "the session has taken another workspace for its own")
	}
	a.checkDoze(save)
	a.checkNotes(save.Record.Notes)
	a.keepBooks(save)
	a.checkSeed(&save.Record)
	if notice := a.Notice; notice != nil && notice.ID != a.record.Notice {
		a.checkNotice(notice)
		rejects := notice.State == events.StateFailed && notice.Why.Reason != signals.ReasonSuspendFailed
		a.promise(!rejects || a.Kind == signals.Triage, answered, "a failure was recorded by a task that cannot reject the waiting events")
	}
}

// checkNotice requires that what users are about to be told is true.
func (w *world) checkNotice(notice *signals.Notice) {
	r := &w.record
	switch notice.State {
	case events.StateClosing:
		justified := map[string]bool{
			signals.ReasonRequested:     r.Closing(),
			signals.ReasonCancelled:     w.cancelled,
			signals.ReasonLifetime:      w.reached(r.LifetimeEnd()),
			signals.ReasonDeadline:      w.reached(r.Deadline.At) && r.Deadline.Then == "",
			signals.ReasonAsleep:        w.reached(r.SleepEnd()),
			signals.ReasonIdle:          w.record.Ephemeral && !w.runner().busy(),
			signals.ReasonWorkspaceLost: w.lost() || w.emptied || w.record.Ephemeral && w.hadStatus(sandbox.PhaseSuspending),
		}
		w.promise(justified[notice.Why.Reason], workspaceSurvives, "the session closes for a reason that does not hold")
	case events.StateClosed:
		b, exists := w.boxes[r.Incarnation]
		explained := notice.Why.Message != "" && (b.deleting || w.refusedDelete)
		// A report of absence does not say which sandbox of that name went.
		explained = explained || b.deleting && slices.Contains(w.reports, sandbox.Status{Ref: r.Ref(address), Phase: sandbox.PhaseAbsent})
		w.promise(!exists || explained, nothingSticks, "the session is closed and its sandbox is still there")
	case events.StateSuspending:
		w.promise(notice.Why.Reason != signals.ReasonIdle && notice.Why.Reason != signals.ReasonRunnerUpgrade || !w.runner().busy(), neverAsleepAtWork, "the session idles while a command runs")
	case events.StateSuspended:
		_, exists := w.boxes[r.Incarnation]
		w.promise(!exists || w.hadStatus(sandbox.PhaseSuspended), asleepIsFree, "the session is suspended and its pod never went")
	}
}

// checkCall requires that a call to the provider is one that users have been told of.
func (w *world) checkCall(kind signals.TaskKind) {
	switch state := w.record.Change.State; kind {
	case signals.Delete:
		w.promise(state == events.StateClosing, workspaceSurvives, "the sandbox is deleted and the session is not closing")
	case signals.Suspend:
		w.promise(state == events.StateSuspending, neverAsleepAtWork, "the sandbox is suspended and the session is awake")
	case signals.Shrink:
		w.promise(state == events.StateDozing, neverAsleepAtWork, "the pod is shrunk and the session does not doze")
	case signals.Start:
		w.promise(w.record.Open, nothingSticks, "a sandbox is started for a closed session")
	}
}

// progress does the next thing that would happen if nothing more went wrong, and reports whether
// there was any. Time passes only while all else waits, and never to a distant alarm or lifetime.
func (w *world) progress() bool {
	if w.proceed() {
		return true
	}
	if a := w.awaited(); a != nil && a.attached {
		goesOn := func(work work) bool { return w.fates[work.key].cancelled }
		w.promise(!slices.ContainsFunc(a.stream().running, goesOn), cancelsHold, "cancelled work goes on")
		w.promise(!a.stream().frozen || a.inbox.Ending(), neverAsleepAtWork, "processes are left frozen in a session that is awake")
		a.checkNothingIsHeldUp()
	}
	if w.finishWork() {
		return true
	}
	next := w.nextTimer()
	if next.IsZero() || next.Sub(w.now) > idleTimeout {
		return false
	}
	if w.record.Dozes() && w.state.Phase == lifecycle.Dozing {
		w.promise(w.awaited() == nil, asleepIsFree, "a dozer has a task")
	}
	w.now = next
	return true
}

// finishWork lets a transfer end, or work that keeps the session awake or the runner full, and
// reports whether there was any.
func (w *world) finishWork() bool {
	if a := w.awaited(); a != nil && len(a.transfers) > 0 {
		return a.endTransfer(a.transfers[0].key, ok)
	}
	if r := w.runner(); r.busy() || r != nil && !r.frozen && len(r.running) >= runnerCapacity {
		first := r.running[max(0, slices.IndexFunc(r.running, func(work work) bool { return work.keepsAwake }))]
		if first.snapshot {
			return false
		}
		w.note(seen, "%s ends", first.name)
		return r.end(first.key, ok)
	}
	return w.readInput()
}

// settle lets everything happen that is going to.
func (w *world) settle() {
	for range patience {
		if w.violation != "" || !w.progress() {
			return
		}
	}
	w.promise(false, nothingSticks, "the session never comes to rest")
}

// checkRecovery ends all faults, and requires that the session then does all its work and rests.
func (w *world) checkRecovery() {
	w.note(planned, "# from here on nothing goes wrong")
	w.apiFault, w.runnerFault, w.stalled, w.awakeFull, w.badTemplate = "", "", false, false, false
	w.storeDown = false
	if w.settle(); w.record.Dozes() {
		w.checkDozer()
		// Nothing more is to happen in the doze, and its end may lead to more.
		for i := 0; w.record.Dozes() && i < 100 && !w.wakeAt.IsZero(); i++ {
			w.now = w.wakeAt
			w.settle()
		}
	}

	r, status := &w.record, w.current()
	w.checkSpares()
	w.checkSleeps()
	w.checkNothingWaits()
	w.promise(w.awaited() == nil, asleepIsFree, "a task runs on in an idle session")
	w.promise(!r.Change.State.HasPod() && r.Change.State != events.StateQueued && r.Change.State != events.StateClosing,
		nothingSticks, "the session stays "+string(r.Change.State))
	if !r.Open {
		w.promise(!w.running, nothingSticks, "a closed session keeps its workflow")
		w.promise(len(w.boxes) == 0 || w.refusedDelete, nothingSticks, "a closed session keeps a sandbox")
		return
	}
	timers := []time.Time{r.AlarmAt(), r.LifetimeEnd(), r.SleepEnd(), r.DeadlineAt(), r.NextAmend()}
	w.promise(w.wakeAt.IsZero() || slices.ContainsFunc(timers, w.wakeAt.Equal), asleepIsFree, "a timer runs for nothing")
	w.checkAlarmsWait()
	for _, due := range timers {
		w.promise(due.IsZero() || !w.wakeAt.IsZero() && !w.wakeAt.After(due), nothingSticks, "no timer is set for an alarm or the lifetime")
	}
	if !w.missed {
		// An unused sandbox that the cluster refused to delete, or that someone has resumed, waits for
		// the next event, not a timer.
		w.promise(status.PodUID == "" || (w.refusedDelete || w.resumed) && r.Workspace == "", asleepIsFree, "the session rests and has a pod")
		w.promise(!w.lost(), workspaceSurvives, "the workspace is gone and the session does not say so")
	}
}

// checkClose requires that a forced close works. The cluster may go on refusing or stalling, and
// the runner and the watcher may stay away; only an outage of the API server has to end.
func (w *world) checkClose() {
	w.note(planned, "# from here on Lullwake's own services work, and a forced close is sent")
	if w.apiFault == signals.FaultUnavailable {
		w.apiFault = ""
	}
	w.publish(true, lastClose)
	w.settle()
	w.promise(!w.record.Open && !w.running, nothingSticks, "the session does not close")
	w.checkNothingWaits()
}

var lastClose = decode(`{"specversion":"1.0","source":"audit","id":"last","type":"dev.lullwake.session.close","data":{"force":true}}`)

// checkNothingWaits looks at a session at rest.
func (w *world) checkNothingWaits() {
	r := &w.record
	if m := w.unanswered(); m != nil {
		w.promise(false, answered, "an event is left without an answer: "+m.Cause.ID)
	}
	w.checkAllNoted()
	w.promise(len(r.Stops)+len(r.Owed)+len(r.Unfinished) == 0, answered, "the record still waits for something")
	w.checkUsage()
	w.promise(!w.awakeTicket && (r.Open || !w.openTicket) || w.strayTicket, nothingSticks, "the session keeps a ticket that it has no use for")
	if !r.Open {
		w.promise(len(r.Alarms)+len(w.input.messages)+len(w.control.messages) == 0, nothingSticks, "a closed session keeps alarms or events")
	}
}
