package inbox

import (
	"slices"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// act carries out an event that has been judged acceptable, as far as it can be for now.
func (in *Inbox) act(c *candidate) {
	if request, ok := c.Request.(*events.Cancel); ok {
		if result, known := in.cancel(c, record.WorkKey(request.Source, request.ID)); known {
			in.answer(c, result)
		}
		return
	}
	if in.needsResume(c) {
		in.resume(c)
	}
	if isPurge(c.Request) {
		in.purge(c)
		return
	}
	if c.track.steers != "" {
		in.steer(c)
		return
	}
	if !in.record.Open && !in.beginLife(c) {
		return
	}
	if in.isWork(c.Input) {
		in.handOver(c)
		return
	}
	switch request := c.Request.(type) {
	case nil:
		in.activity(c, c.Event)
	case *events.SessionOpen:
		in.open(c, request)
	case *events.SessionWake:
		in.wake(c, request)
	case *events.SessionSuspend:
		in.stop(c, record.Stop{Key: c.key, Doze: request.Depth == events.DepthDoze}, request.Force)
	case *events.SessionClose:
		in.stop(c, record.Stop{Key: c.key, Close: true}, request.Force)
	default:
		in.reject(c, NoHandler(request))
	}
}

// NoHandler refuses a request that parses and that nothing carries out.
func NoHandler(request events.Request) *events.Refusal {
	return refuse(events.ReasonUnprocessable, "this release has no handler for the type %s", request.Type())
}

func (in *Inbox) wake(c *candidate, request *events.SessionWake) {
	switch {
	case request.Timed():
		in.setAlarm(c)
	case c.Carried != nil:
		in.activity(c, *c.Carried)
	case in.runner != nil:
		in.answerActive(c)
	}
}

// answerActive restarts the idle period and answers ok. The record goes first, because an event
// that has its result is not acted on again.
func (in *Inbox) answerActive(c *candidate) {
	in.record.ActiveAt = in.now.UTC()
	in.record.Save()
	in.answer(c, succeeded)
}

// stop accepts a suspend or close. It is answered when its state has been reached.
func (in *Inbox) stop(c *candidate, stop record.Stop, force bool) {
	r := in.record
	frozen := r.Dozes() && !r.Wake
	if in.hasStopped(stop) {
		in.pauseIfAsked(c)
		in.answer(c, succeeded)
		return
	}
	// Frozen work is not waited for, since nothing is going to let it go on.
	if !force && !frozen && (in.runner == nil && len(r.Unfinished) > 0 || in.runner != nil && (in.runner.busy() || in.inputFlows())) {
		return
	}
	in.begin(c)
	r.Do(saving(c.entry))
	if force && c.closes() {
		through, control := c.sequence, in.control.lastStoredBy(c.storedAt)
		if c.queue.control {
			through, control = in.input.lastStoredBy(c.storedAt), c.sequence
		}
		// Otherwise an event that it overtook could open the session again.
		r.Refusal = &record.Refusal{
			Through: through, Control: control, Reason: events.ReasonSessionClosed,
			Message: "the session was closed by force before the event could start",
		}
	}
	r.Stops, r.Wake = append(r.Stops, stop), false
	in.pass(c)
	in.pauseIfAsked(c)
	r.Save()
}

// hasStopped reports whether the session rests as deeply as a suspend asks.
func (in *Inbox) hasStopped(stop record.Stop) bool {
	r := in.record
	return !r.Wake && (stop.Doze && r.Dozes() || !stop.Close && r.Change.State == events.StateSuspended)
}

// stopWanted says which stop, if any, the session is waiting for.
func (in *Inbox) stopWanted() (signals.Want, signals.Why) {
	requested := signals.Why{Reason: signals.ReasonRequested}
	if stops := in.record.Stops; len(stops) > 0 && stops[len(stops)-1].Deadline {
		requested.Reason = signals.ReasonDeadline
	}
	switch {
	case in.record.Closing():
		return signals.WantClose, requested
	case slices.ContainsFunc(in.record.Stops, func(stop record.Stop) bool { return !stop.Doze }):
		return signals.WantSuspend, requested
	case len(in.record.Stops) > 0:
		return signals.WantDoze, requested
	}
	return "", signals.Why{}
}
