package inbox

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// startDeadline keeps a slow wake from using up the time, and so from being paused before it has done anything.
func (in *Inbox) startDeadline() {
	if in.record.Deadline.WakingFrom != "" && in.runner != nil && in.runner.adopted {
		in.record.Deadline.WakingFrom = ""
		in.record.RestartDeadline(in.now)
		in.record.Save()
	}
}

// keepDeadline comes after the events, so that one which puts the deadline off is never too late
// for having had to wait for a worker.
func (in *Inbox) keepDeadline() {
	r := in.record
	if !r.Reached(in.now, r.DeadlineAt()) {
		in.wakeAt = record.Earliest(in.wakeAt, r.DeadlineAt())
		in.keepPause()
		return
	}
	if r.Deadline.WakingFrom != "" && (r.Wake || in.waiting() != nil) {
		// A wait for the quota has a limit of its own.
		r.RestartDeadline(in.now.Add(in.profile().StartTimeout))
		r.Save()
		return
	}
	then := cmp.Or(r.Deadline.WakingFrom, r.Deadline.Then)
	// No event asked for it, so the ledger has no entry to answer.
	stop := record.Stop{Key: record.WorkKey(in.address.Source(), signals.ReasonDeadline), Deadline: true}
	if stop.Close, stop.Doze = then == "", then == events.DepthDoze; stop.Close {
		r.Refusal = &record.Refusal{
			Through: in.input.Scouted, Control: in.control.Scouted, Reason: events.ReasonSessionClosed,
			Message: "the session reached its deadline before the event could start",
		}
	} else {
		r.Pause(then)
	}
	if !in.hasStopped(stop) {
		r.Stops, r.Wake = append(r.Stops, stop), false
	}
	r.Save()
}

// keepPause puts a paused session back to rest that woke to finish something. It has to get there
// first: a fill that was cut short would leave that undone, to wake the session again.
func (in *Inbox) keepPause() {
	r := in.runner
	if in.record.Paused == "" || r == nil || !r.adopted || r.ending != nil || len(in.record.Stops) > 0 ||
		slices.ContainsFunc(r.jobs, (*job).endsByItself) {
		return
	}
	want := signals.WantSuspend
	if in.record.Paused == events.DepthDoze {
		want = signals.WantDoze
	}
	in.end(want, signals.Why{Reason: signals.ReasonRequested})
}

// pauseIfAsked is for a suspend that has been accepted.
func (in *Inbox) pauseIfAsked(c *candidate) {
	if request, ok := c.Request.(*events.SessionSuspend); ok && request.Pause {
		in.record.Pause(cmp.Or(request.Depth, events.DepthSuspend))
		in.record.Save()
	}
}

// needsResume reports whether an event would wake a session that is paused.
func (in *Inbox) needsResume(c *candidate) bool {
	if !in.record.Open || in.record.Paused == "" || isAlarm(c.Input) || c.Passive {
		return false
	}
	if request, ok := c.Request.(*events.SessionOpen); ok {
		return request.Resources != nil
	}
	return in.isWork(c.Input) || !onlyEnds(c.Request)
}

// mayResume reports whether such an event ends the pause, rather than being rejected.
func (in *Inbox) mayResume(c *candidate) bool { return in.record.AutoResume || in.asksToResume(c) }

func (in *Inbox) resume(c *candidate) {
	in.record.Resume(in.now.Add(in.profile().StartTimeout), in.asksToResume(c))
	in.startDeadline()
	in.record.Save()
}

func (in *Inbox) asksToResume(c *candidate) bool {
	request, wakes := c.Request.(*events.SessionWake)
	// An agent must not undo what was done to stop it.
	return wakes && request.Resume && c.Cause.Source != in.address.Source()
}

// judgeDeadline is for the record as a session.open would leave it.
func (in *Inbox) judgeDeadline(after record.Record, request *events.Deadline) *events.Refusal {
	if request == nil {
		return nil
	}
	switch end := after.LifetimeEnd(); {
	case after.Ephemeral && after.Deadline.Then != "":
		return refuse(events.ReasonConflict, "the session's workspace is ephemeral and would not survive a pause; let its deadline close it")
	case !request.Extend && request.After != nil && !end.IsZero() && after.Deadline.At.After(end):
		return refuse(events.ReasonConflict, "the session closes at %s by its maxLifetime, before a deadline in %s", end.UTC().Format(time.RFC3339), request.After)
	}
	return nil
}

// movesDeadline reports whether an event does only that, and so must not wait behind work.
func movesDeadline(input *events.Input) bool {
	request, ok := input.Request.(*events.SessionOpen)
	return ok && request.Deadline != nil && reflect.DeepEqual(request, &events.SessionOpen{Deadline: request.Deadline})
}
