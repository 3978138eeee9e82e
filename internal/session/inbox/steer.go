package inbox

import (
	"slices"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

// Input, signals and listings are journaled like any work, so each happens once. A command has one
// input at a time with the runner, and the rest wait in the log.

// stuckAfter is how long input may take before its program is taken not to be reading.
const stuckAfter = time.Second

func (j *job) steers() bool { return events.TraitsOf(j.entry.Type).Steers }

// inputFor returns the job that is writing to a command, or nil.
func (r *runner) inputFor(target string) *job {
	if r != nil {
		for _, j := range r.jobs {
			if j.entry.Type == events.TypeProcessInput && j.entry.Target == target {
				return j
			}
		}
	}
	return nil
}

func (in *Inbox) stuck(input *job) bool { return in.due(input.takenAt.Add(stuckAfter)) }

// inputFlows reports whether some input is about to be written, which is worth waiting for.
func (in *Inbox) inputFlows() bool {
	return slices.ContainsFunc(in.runner.jobs, func(j *job) bool { return j.entry.Type == events.TypeProcessInput && !in.stuck(j) })
}

func (in *Inbox) maySteer(it *Item) bool {
	r := in.runner
	// There is room for it however much else runs, but the journal has a limit too.
	if r != nil && len(r.jobs)+r.unacknowledged >= 4*r.Capacity {
		return false
	}
	// What has been written already need not wait for later input, and only the ledger can tell.
	return !in.awaitsCommand(it) && (!it.unwritten || r.inputFor(it.track.target) == nil)
}

// awaitsCommand reports whether an event is for a command that is still queued.
func (in *Inbox) awaitsCommand(it *Item) bool {
	if it.track.target == "" || in.handedOverAlready(it.track.target) {
		return false
	}
	if it.command == nil || it.command.done {
		it.command = in.queuedBefore(it, it.track.target)
	}
	return it.command != nil
}

// steer hands over an event that is about processes, or answers it if there are none.
func (in *Inbox) steer(c *candidate) {
	target := c.track.target
	switch j := in.runner.job(target); {
	case j != nil && j.entry.Type != events.TypeExec:
		in.answer(c, notCommand)
	case j != nil && !events.MayMean(c.Request, j.entry.Cause.Digest):
		in.answer(c, meantAnother)
	case c.track.steers == events.TypeProcessInput && in.runner.inputFor(target) != nil:
		c.unwritten = true
	case j != nil, c.uploaded, target == "" && in.runner != nil:
		in.handOver(c)
	case target != "":
		in.steerAbsent(c)
	case !in.expectsRunner(c.Item):
		in.answer(c, events.Result{Outcome: events.OutcomeOK, Processes: []events.Process{}})
	}
}

var meantAnother = events.Result{Outcome: events.OutcomeFailed, Reason: events.ReasonIDReused, Message: "another command has that source and id"}

var notCommand = events.Result{Outcome: events.OutcomeFailed, Reason: events.ReasonNotFound, Message: "the event with that source and id is not a command"}

// steerAbsent deals with an event whose command is not known to be running.
func (in *Inbox) steerAbsent(c *candidate) {
	read := in.readEntry(c.track.target)
	if read == nil {
		return
	}
	result := events.Result{Outcome: events.OutcomeFailed, Reason: events.ReasonAlreadyFinished, Message: "the command has ended"}
	switch entry := read.Entry; {
	case !entry.Exists():
		result.Reason, result.Message = events.ReasonNotFound, "the session has had no command with that source and id"
	case entry.Type != events.TypeExec:
		result = notCommand
	case entry.Result == nil && in.runner == nil:
		// It runs, or is frozen.
		return
	case entry.Rejected(), entry.Journal == "":
		result.Message = "the command ended before it could start"
	}
	if c.track.steers == events.TypeProcessList && result.Reason == events.ReasonAlreadyFinished {
		result.Outcome, result.Processes = events.OutcomeOK, []events.Process{}
	}
	in.answer(c, result)
}

// expectsRunner reports whether the session has processes, or is about to wake for an earlier event.
func (in *Inbox) expectsRunner(it *Item) bool {
	state := in.record.Change.State
	return state.TakesWork() || in.record.Dozes() || state != events.StateQueued && in.waiting().before(it)
}

// shedInput rejects the latest input of the command that has the most waiting and takes none, once
// input leaves a log little room for anything else. It reports whether there was any.
func (in *Inbox) shedInput() bool {
	if !in.input.flooded() && !in.control.flooded() {
		return false
	}
	var longest []*Item
	for t, line := range in.siding.tracks {
		if t.steers != events.TypeProcessInput || len(line) < 2 || !line[len(line)-1].queue.flooded() {
			continue
		}
		writing := in.runner.inputFor(t.target)
		held := writing != nil && in.stuck(writing) || in.awaitsCommand(line[0])
		if held && (len(line) > len(longest) || len(line) == len(longest) && line[0].before(longest[0])) {
			longest = line
		}
	}
	if longest == nil {
		return false
	}
	it := longest[len(longest)-1]
	switch c, known := in.look(it, false); {
	case !known:
	case c == nil:
		in.finish(it)
	case !in.repeat(c):
		in.reject(c, refuse(events.ReasonQuota, "too much input is waiting for the command to read it; wait for the result of each before you send the next"))
	}
	return it.done || in.record.Pending()
}

func (q *Queue) flooded() bool { return q.log.MaxQueued > 0 && q.inputs > q.log.MaxQueued*3/4 }
