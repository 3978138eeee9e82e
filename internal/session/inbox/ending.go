package inbox

import (
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
)

const (
	// endingTimeout is how long cancelled work has to report its outcome, after its grace period.
	// Then the sandbox is stopped regardless, and the work is lost.
	endingTimeout = 15 * time.Second
	// evictAfter spares a session that is only between two commands.
	evictAfter = time.Second
)

// ending is Serve on its way to a doze, a suspend or a close. Whatever still runs is there to be
// frozen or cancelled: work that a stop has to wait for keeps it from beginning.
type ending struct {
	done     signals.TaskDone
	deadline time.Time
}

// Ending reports whether the sandbox is about to be stopped.
func (in *Inbox) Ending() bool { return in.runner.ending != nil }

var endingDepth = map[signals.Want]int{signals.WantDoze: 0, signals.WantSuspend: 1, signals.WantClose: 2}

// end begins an ending, or puts a deeper one in its place.
func (in *Inbox) end(want signals.Want, why signals.Why) {
	if want == signals.WantDoze && !in.record.Task.MayDoze {
		want = signals.WantSuspend
	}
	if r := in.runner; r.ending == nil || endingDepth[want] > endingDepth[r.ending.done.Want] {
		r.ending = &ending{done: signals.TaskDone{Want: want, Why: why}, deadline: in.now.Add(r.GracePeriod + endingTimeout)}
	}
}

// Yield has Serve make way for the next, leaving work running. That is how the runner comes by
// another env or profile.
func (in *Inbox) Yield() { in.runner.yielding = true }

// Leave has Serve return at once, as its worker is stopping.
func (in *Inbox) Leave() { in.conclude(signals.TaskDone{}) }

// Broke says that the stream to the runner has, and reports whether Serve can still return in good
// order. lasted says that the stream had been sound for a while.
func (in *Inbox) Broke(lasted bool) bool {
	switch r := in.runner; {
	case r == nil || !r.adopted:
	case r.ending != nil && !r.dozing():
		// The sandbox was about to be stopped anyway.
		in.conclude(r.ending.done)
	case r.progressed || lasted:
		in.conclude(signals.TaskDone{Want: signals.WantCheck})
	}
	return in.done != nil
}

// Nudged asks Serve to return. A [Reply] answers it, and no other may come before that.
func (in *Inbox) Nudged(now time.Time, nudge signals.Nudge) {
	r := in.runner
	in.now, r.yielding = now, r.yielding || nudge.Yield
	switch {
	case nudge.Close != nil && nudge.Close.Reason == signals.ReasonLifetime && !in.record.LifetimeEnd().Equal(in.record.Task.CloseAt):
		// Serve is on its way to tell the workflow of the new lifetime.
	case nudge.Close != nil:
		in.end(signals.WantClose, *nudge.Close)
	case (nudge.Sleep || nudge.Evict) && r.ending == nil:
		// An event whose announcement was lost must not be slept on.
		in.Reread()
		r.nudge = &nudge
		return
	}
	in.record.Do(Reply{})
}

// answerNudge decides whether the session is to sleep, now that every event has been seen.
func (in *Inbox) answerNudge() {
	r, nudge := in.record, in.runner.nudge
	if nudge == nil {
		return
	}
	reply := Reply{IdleIn: in.idleIn(r.IdleTimeout)}
	switch {
	case nudge.Evict && r.ActiveAt.After(nudge.IdleSince):
		// It was picked by a record that lacked its last use.
		r.Save()
	case nudge.Evict:
		if in.idleIn(evictAfter) == 0 && !r.Ephemeral {
			in.end(signals.WantSuspend, signals.Why{Reason: signals.ReasonQuota, Message: "it had been idle the longest, and another session was queued"})
		}
	case reply.IdleIn > 0 || r.IdleTimeout == 0:
	case r.Ephemeral:
		in.end(signals.WantClose, signals.Why{Reason: signals.ReasonIdle, Message: "an ephemeral session closes when it is idle"})
	default:
		in.end(in.idleDepth(), signals.Why{Reason: signals.ReasonIdle})
	}
	in.runner.nudge = nil
	r.Do(reply)
}

// idleIn is the least time until the session can have been idle for a whole timeout.
func (in *Inbox) idleIn(timeout time.Duration) time.Duration {
	// An ephemeral session would close, and its alarms would never go off.
	if r := in.record; in.working() || len(r.Stops) > 0 || r.Ephemeral && len(r.Alarms) > 0 {
		// A tiny timeout must not have the workflow asking without pause.
		return max(timeout, time.Second)
	}
	return max(0, in.record.ActiveAt.Add(timeout).Sub(in.now))
}

// concludeServe has Serve return, if it is to and can.
func (in *Inbox) concludeServe() {
	r := in.record
	if want, why := in.stopWanted(); want != "" {
		in.end(want, why)
	}
	if !in.runner.adopted && in.runner.ending != nil {
		in.abandonFill()
		return
	}
	if in.runner.dozing() {
		in.doze()
		return
	}
	if in.runner.ending != nil {
		in.windDown()
		return
	}
	// The timers are the workflow's, so it has to hear of a change.
	if r.IdleTimeout != r.Task.IdleTimeout || !r.LifetimeEnd().Equal(r.Task.CloseAt) {
		in.Yield()
	}
	if in.runner.yielding && !in.runner.transferring() {
		in.conclude(signals.TaskDone{})
	}
}

// windDown cancels what runs, and concludes once the runner has agreed to take no more.
func (in *Inbox) windDown() {
	r, why := in.runner, "the session was suspended"
	if r.ending.done.Want == signals.WantClose {
		why = "the session was closed"
	}
	in.abortUpload()
	for _, j := range r.jobs {
		in.cancelJob(j, why)
	}
	over := in.due(r.ending.deadline)
	if !over && len(r.jobs) == 0 {
		quiesce := ask(in, nil, &Quiesce{})
		over = quiesce != nil && quiesce.Agreed && (r.ending.done.Want == signals.WantClose || in.profile().SleepsAsSnapshot || in.compared())
	}
	if over {
		in.conclude(r.ending.done)
	}
}
