package inbox

import (
	"slices"

	"github.com/lullwake/lullwake/pkg/events"
)

// advance takes events, in turn and then those that overtake, until one has effects or all must wait.
func (in *Inbox) advance() {
	for !in.record.Pending() {
		next, control := in.input.next(), in.control.next()
		if in.input.crowded() || in.control.crowded() || in.input.littered() || in.control.littered() {
			in.checkpoint()
			return
		}
		if next != nil && !in.held() {
			if in.takeBeside(next) {
				continue
			}
			if !in.awaitsBeside(next) {
				if in.take(next); next.done || in.record.Pending() {
					continue
				}
			}
		}
		// As with work in turn, what is to open the session does so before a later close is judged.
		if next == nil && control != nil && !in.record.Open && in.takeBeside(control) {
			continue
		}
		if urgent := first(&in.input.urgent); urgent != nil {
			if in.takeEarly(urgent); len(in.asked) == 0 && !urgent.done {
				in.input.urgent = in.input.urgent[1:]
			}
		} else if control != nil {
			if in.take(control); !control.done {
				return
			}
		} else if !in.takeBeside(nil) && !in.shedInput() {
			return
		}
	}
}

// takeEarly takes an urgent event, unless it has to wait its turn after all.
func (in *Inbox) takeEarly(it *Item) {
	input, known := in.load(it)
	switch {
	case !known:
		return
	case input == nil:
	case isAlarm(input):
		// An alarm must not be set on a life that a close ahead of it is about to end.
		if in.record.Closing() || in.input.closesBefore(it) {
			return
		}
		// What waits ahead of it may give the session longer.
		if profile, _ := in.profileFor(input); it != in.input.next() && in.tooLate(in.prospect(profile), alarmOf(it, input)) != nil {
			return
		}
	case in.isWork(input), movesDeadline(input) && (!in.record.Open || in.record.Closing() || in.input.closesBefore(it)):
		return
	}
	in.take(it)
}

// held reports whether the next event has to wait its turn.
func (in *Inbox) held() bool { return in.stopping() || in.runner != nil && in.runner.full() }

func (in *Inbox) stopping() bool {
	return len(in.record.Stops) > 0 || in.record.Change.State == events.StateClosing
}

// overtaken reports whether something further back has to go before work is handed over.
func (in *Inbox) overtaken() bool {
	return in.control.next() != nil || slices.ContainsFunc(in.input.urgent, (*Item).waits)
}

// finish marks an event as dealt with. The record can be saved later: reading the event again
// only repeats its answer.
func (in *Inbox) finish(it *Item) {
	it.queue.finish(it)
	in.record.SaveLater()
	clear(in.answered)
}

// pass finishes an event, and counts and notes it if it is the one that the ledger took.
func (in *Inbox) pass(c *candidate) {
	if c.entry != nil && c.own() {
		in.record.CountWork(in.now, c.entry)
		in.record.CountSnapshot(in.now, c.entry)
		in.notePassed(c)
	}
	in.finish(c.Item)
}

// isWork reports whether an event is one for the runner.
func (in *Inbox) isWork(input *events.Input) bool {
	handed := forAgent(input)
	if handed == nil {
		return input.Request != nil && events.TraitsOf(input.Request.Type()).Work
	}
	// Without a profile it is about to be rejected, in its turn or not.
	profile, _ := in.profileFor(input)
	return !isAlarm(input) && isTurn(profile, handed)
}

// onlyEnds reports whether a request is no use of the session, and so needs no sandbox.
func onlyEnds(request events.Request) bool {
	return request != nil && !events.TraitsOf(request.Type()).Wakes
}

// isForeign reports whether an event's type is not one of Lullwake's.
func isForeign(input *events.Input) bool { return input.Request == nil && input.Refusal == nil }

func isAlarm(input *events.Input) bool {
	wake, ok := input.Request.(*events.SessionWake)
	return ok && wake.Timed()
}
