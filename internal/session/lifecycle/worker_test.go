package lifecycle

import (
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// This file models the worker's tasks and the session's record, as far as the lifecycle can tell.

const (
	idleTimeout  = 5 * time.Minute
	startTimeout = time.Minute
	fallbackRead = 5 * time.Second
	quotaWait    = 10 * time.Minute
	lifetime     = 3 * time.Hour
	alarmDelay   = 20 * time.Minute
)

type record struct {
	fence, notice, incarnation uint64
	open                       bool
	state                      events.State
	cause                      signals.Why
	changedAt                  time.Time
	// Waiting events up to refuseThrough are rejected: all of them, or with sparesStops the work.
	refuseThrough uint64
	sparesStops   bool
	life
}

type life struct {
	openedBy                   uint64
	workspace, pod, storage    string
	unfit, onDemand, amended   bool
	activeAt, closeAt, alarmAt time.Time
	stops                      []event
	// busy says that a command was started in pod and has no result. ended says that it has ended.
	busy, ended bool
}

func (r *record) closing() bool { return slices.ContainsFunc(r.stops, event.closes) }

type attempt struct {
	signals.Task
	abandoned bool
	// claimed says that it has written its fence, and attached that Serve has reached the runner.
	claimed, attached, yielding bool
	// ending is what Serve is about to return.
	ending *signals.TaskDone
	result signals.Input
}

func (w *world) facts() signals.Facts {
	r := &w.record
	return signals.Facts{
		Open: r.open, State: r.state, Why: r.cause, Ref: refOf(r.incarnation),
		Workspace: r.workspace, Pod: r.pod, Storage: r.storage, Ephemeral: w.ephemeral, Amended: r.amended,
		IdleTimeout: idleTimeout, CloseAt: r.closeAt, AlarmAt: r.alarmAt, StartTimeout: startTimeout, FallbackRead: fallbackRead,
	}
}

// work takes an attempt one stage further, and reports whether it could.
func (w *world) work(a *attempt) bool {
	var done signals.TaskDone
	switch {
	case a.result != nil:
		return false
	case w.record.fence > a.Fence:
		a.result = signals.TaskFailed{Fault: signals.FaultOurs, Fence: w.record.fence}
		return true
	case !a.claimed:
		a.claimed = true
		w.claim(a)
		return true
	case a.Kind == signals.Serve:
		return w.serve(a)
	case a.Kind == signals.Triage || a.Kind == signals.Queue:
		done = w.triage(a)
	case a.Kind == signals.Alarm:
		w.sendAlarm()
	case w.apiFault != "":
		a.result = signals.TaskFailed{Fault: w.apiFault, Message: "no"}
		if w.apiFault == signals.FaultRefused {
			w.refusedDelete = w.refusedDelete || a.Kind == signals.Delete || a.Kind == signals.Release
			w.missed = w.missed || a.Kind == signals.Observe && !w.record.state.HasPod()
		}
		return true
	default:
		done.Sandbox = w.provision(a.Kind)
	}
	w.finish(a, done)
	return true
}

func (w *world) finish(a *attempt, done signals.TaskDone) {
	done.Facts = w.facts()
	a.result = done
}

// claim writes a task's fence and notice, and settles what was waiting for that state.
func (w *world) claim(a *attempt) {
	r, notice := &w.record, a.Notice
	r.fence = a.Fence
	skipped := slices.ContainsFunc(w.log, func(e event) bool { return !e.control() && e.sequence < a.SkipTo })
	w.promise(!skipped, inOrder, "a task was told to skip an unread event")
	if notice == nil || notice.ID == r.notice {
		return
	}
	w.checkNotice(notice)
	r.notice, r.state, r.cause, r.changedAt = notice.ID, notice.State, notice.Why, w.now
	switch notice.State {
	case events.StateClosed:
		r.open, r.stops, r.busy, r.alarmAt = false, nil, false, time.Time{}
	case events.StateFailed:
		if notice.Why.Reason != signals.ReasonSuspendFailed {
			w.promise(a.Kind == signals.Triage, answered, "a failure was recorded by a task that cannot reject the waiting events")
			r.busy = false
			if r.sparesStops || len(w.log) == 0 || r.refuseThrough < w.log[0].sequence {
				r.refuseThrough, r.sparesStops = w.sequence, true
			}
		}
		fallthrough
	case events.StateSuspended:
		r.stops = slices.DeleteFunc(r.stops, func(e event) bool { return !e.closes() })
	}
}

func (w *world) provision(kind signals.TaskKind) sandbox.Status {
	r := &w.record
	w.checkCall(kind)
	discard := func() sandbox.Status {
		w.edit(r.incarnation, (*box).remove)
		status := w.current()
		r.incarnation, r.unfit = r.incarnation+1, false
		return status
	}
	switch used := r.workspace != ""; {
	case kind == signals.Start:
		if r.amended = false; r.unfit {
			discard()
		}
		if !used {
			w.create(r.incarnation, r.onDemand)
		}
		w.edit(r.incarnation, (*box).resume)
	case kind == signals.Suspend, kind == signals.Release && used:
		w.edit(r.incarnation, (*box).suspend)
	case kind == signals.Release:
		r.onDemand = false
		return discard()
	case kind == signals.Delete:
		w.edit(r.incarnation, (*box).remove)
	case kind == signals.Update:
		r.amended = false
	}
	return w.current()
}

func (w *world) sendAlarm() {
	if at := w.record.alarmAt; !at.IsZero() && !at.After(w.now) {
		w.record.alarmAt = time.Time{}
		w.publish(command)
	}
}

func (w *world) triage(a *attempt) signals.TaskDone {
	r := &w.record
	w.read(false)
	done := signals.TaskDone{Drained: len(w.log) == 0}
	switch done.Want, done.Why = r.stopWanted(); {
	case done.Want != "":
	case done.Drained && !r.busy:
		if r.open && (r.state == "" || r.state == events.StateClosed || r.state == events.StateQueued) {
			done.Want, done.Why = signals.WantSuspend, signals.Why{Reason: signals.ReasonIdle}
		}
	case !w.quotaFull || r.state.HasPod() || r.state == events.StateClosing:
		done.Want = signals.WantSandbox
	case r.state == events.StateQueued && w.now.Sub(r.changedAt) >= quotaWait:
		done.Want = signals.WantFailure
	default:
		if done.Want = signals.WantSlot; a.Kind == signals.Queue {
			w.now = w.now.Add(time.Minute)
		}
	}
	return done
}

func (r *record) stopWanted() (signals.Want, signals.Why) {
	switch {
	case r.closing():
		return signals.WantClose, signals.Why{Reason: signals.ReasonRequested}
	case len(r.stops) > 0:
		return signals.WantSuspend, signals.Why{Reason: signals.ReasonRequested}
	}
	return "", signals.Why{}
}

// read takes events in turn, and those that overtake, until all have to wait.
func (w *world) read(attached bool) {
	r := &w.record
	w.sendAlarm()
	for i := 0; i < len(w.log); i++ {
		e := w.log[i]
		held := len(r.stops) > 0 || r.state == events.StateClosing
		inTurn := i == 0 && !held && !(attached && r.busy)
		if (inTurn || e.forced() || e.kind == alarmCall && !held) && w.take(e, attached) {
			w.log, i = slices.Delete(w.log, i, i+1), -1
		}
	}
}

// take reports whether it has dealt with the event.
func (w *world) take(e event, attached bool) bool {
	r := &w.record
	switch {
	case !e.control() && e.sequence <= r.refuseThrough && !(r.sparesStops && e.stops()),
		r.incarnation > 0 && !r.open && (e.kind != opening || e.sequence == r.openedBy),
		w.ephemeral && e.stops() && !e.closes():
		return true
	case !r.open:
		r.open, r.incarnation, r.life = true, r.incarnation+1, life{openedBy: e.sequence}
	}
	switch {
	case e.kind == alarmCall:
		r.alarmAt = w.now.Add(alarmDelay)
	case e.kind == opening:
		if !attached && (r.workspace == "" || r.state == events.StateFailed) {
			return false
		}
		r.closeAt, r.amended, r.activeAt = w.now.Add(lifetime), true, w.now
	case e.kind == command:
		if !attached || slices.ContainsFunc(w.log, event.forced) {
			return false
		}
		w.promise(e.sequence != w.started, once, "a command started twice")
		w.promise(e.sequence > w.started, inOrder, "a command started after a later one")
		w.started, r.busy, r.ended, r.state = e.sequence, true, false, events.StateRunning
	case !e.closes() && r.state == events.StateSuspended:
	case !e.forced() && r.busy:
		return false
	default:
		if r.stops = append(r.stops, e); e.closes() && e.forced() {
			r.refuseThrough, r.sparesStops = e.sequence, false
		}
	}
	return true
}

// finishCommand lets the running command end, and reports whether there was one.
func (w *world) finishCommand() bool {
	r := &w.record
	running := r.busy && !r.ended
	r.ended = r.ended || running
	return running
}

func (w *world) serve(a *attempt) bool {
	r, b := &w.record, w.boxes[w.record.incarnation]
	reachable := b.ready && b.pod == a.Sandbox.PodUID && w.runnerFault == ""
	switch {
	case !a.attached:
		w.attach(a, b, reachable)
	case a.ending != nil:
		r.busy = r.busy && !reachable
		w.finish(a, *a.ending)
	case !reachable:
		w.finish(a, signals.TaskDone{Want: signals.WantCheck})
	case r.busy && r.ended:
		r.busy, r.activeAt, r.state = false, w.now, events.StateIdle
	default:
		waiting := len(w.log)
		w.read(true)
		if want, cause := r.stopWanted(); want != "" {
			a.ending = &signals.TaskDone{Want: want, Why: cause}
		} else if a.yielding || !a.CloseAt.Equal(r.closeAt) {
			w.finish(a, signals.TaskDone{})
		} else {
			return len(w.log) != waiting
		}
	}
	return true
}

func (w *world) attach(a *attempt, b box, reachable bool) {
	r := &w.record
	switch {
	case r.unfit || reachable && b.unfit && r.workspace == "":
		r.unfit, r.onDemand = true, true
		w.finish(a, signals.TaskDone{Want: signals.WantAnother})
	case w.apiFault != "":
		a.result = signals.TaskFailed{Fault: w.apiFault}
	case w.runnerFault != "":
		a.result = signals.TaskFailed{Fault: w.runnerFault}
	case !reachable:
		a.result = signals.TaskFailed{Fault: signals.FaultUnavailable}
	default:
		w.promise(r.workspace == "" || w.holdsFiles(b), workspaceSurvives, "work is to run in a workspace that is not the session's")
		if r.pod != b.pod {
			r.busy, r.activeAt = false, w.now
		}
		if r.state != events.StateIdle {
			r.activeAt = w.now
		}
		w.attachedAt = len(w.reports) - 1
		a.attached, r.workspace, r.pod, r.storage, r.state = true, b.uid, b.pod, b.storage, events.StateIdle
		if r.busy {
			r.state = events.StateRunning
		}
		if a.Close != nil {
			a.ending = &signals.TaskDone{Want: signals.WantClose, Why: *a.Close}
		}
	}
}

// answerNudge has the Serve task that the nudge is for answer it, if it can hear.
func (w *world) answerNudge() {
	r, nudge := &w.record, *w.nudge
	var reply signals.Nudged
	if a := w.awaited(); a != nil && a.Fence == nudge.Fence && a.attached && a.result == nil {
		a.yielding = a.yielding || nudge.Yield
		switch {
		case nudge.Close != nil:
			a.ending = &signals.TaskDone{Want: signals.WantClose, Why: *nudge.Close}
		case !nudge.Sleep || a.ending != nil:
		case r.busy || len(w.log)+len(r.stops) > 0:
			reply.IdleIn = idleTimeout
		case r.activeAt.Add(idleTimeout).After(w.now):
			reply.IdleIn = r.activeAt.Add(idleTimeout).Sub(w.now)
		case w.ephemeral:
			a.ending = &signals.TaskDone{Want: signals.WantClose, Why: signals.Why{Reason: signals.ReasonIdle}}
		default:
			a.ending = &signals.TaskDone{Want: signals.WantSuspend, Why: signals.Why{Reason: signals.ReasonIdle}}
		}
	}
	w.nudge = nil
	w.signal(reply)
}
