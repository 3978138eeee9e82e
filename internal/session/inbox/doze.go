package inbox

import (
	"cmp"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// moveAfter is how long a session that has to move must have been quiet, as that ends its processes.
const moveAfter = 10 * time.Second

// Freeze asks the runner to stop every process, and to take no more work. It may be repeated.
type Freeze struct {
	// Drained says that the whole outbox is acknowledged.
	Drained bool
	// Refusal, if set, is why nothing has been frozen.
	Refusal string
}

// idleDepth is how deeply a session sleeps whose idle timeout has run out.
func (in *Inbox) idleDepth() signals.Want {
	if r := in.record; r.DozeFor > 0 && r.Moving == "" {
		return signals.WantDoze
	}
	return signals.WantSuspend
}

// dozing reports whether Serve is on its way to a doze.
func (r *runner) dozing() bool { return r.ending != nil && r.ending.done.Want == signals.WantDoze }

// doze freezes the runner, and concludes once it has nothing more to say.
func (in *Inbox) doze() {
	r, ending := in.runner, in.runner.ending
	in.abortUpload()
	over := in.due(ending.deadline)
	if !over && (r.upload != nil || in.inputFlows() || slices.ContainsFunc(r.jobs, (*job).endsByItself)) {
		return
	}
	if slices.ContainsFunc(r.jobs, func(j *job) bool { return j.told }) {
		in.suspendInstead("cancelled work does not end")
		return
	}
	switch freeze := ask(in, nil, &Freeze{}); {
	case freeze == nil:
	case freeze.Refusal != "":
		in.suspendInstead(freeze.Refusal)
	case freeze.Drained && !in.compared():
	case freeze.Drained || over:
		// The result of a long file operation must not wait for the next event.
		in.record.Wake = in.record.Wake || slices.ContainsFunc(r.jobs, (*job).endsByItself)
		in.record.Doze(in.now, ending.done.Why, in.dozeLength(ending.done.Why.Reason))
		in.conclude(ending.done)
	}
}

func (in *Inbox) suspendInstead(cause string) {
	in.end(signals.WantSuspend, signals.Why{Reason: in.runner.ending.done.Why.Reason, Message: record.Clip("the sandbox cannot doze: " + cause)})
	in.windDown()
}

// endsByItself reports whether a freeze would not hold a job up: it is cancelled, or waits for no process.
func (j *job) endsByItself() bool {
	return j.told || !slices.Contains(waitsForProcesses, j.entry.Type)
}

var waitsForProcesses = []string{events.TypeExec, events.TypePrompt, events.TypeProcessInput, events.TypeCodeRun, events.TypeFileWatch}

// dozeLength is how long a doze may last, or nil for no limit. One that is asked of a session with
// no dozeFor lasts for as long as the session could have kept its pod by staying awake.
func (in *Inbox) dozeLength(reason string) *time.Duration {
	r, limit := in.record, in.profile().Limits.DozeFor
	switch {
	case r.DozeFor > 0 || reason == signals.ReasonIdle:
		return new(r.DozeFor)
	case catalog.Exceeds(r.IdleTimeout, limit):
		return &limit
	case r.IdleTimeout > 0:
		return new(r.IdleTimeout)
	}
	return nil
}

// dozeOver says why a dozer that no event wakes is to suspend, or is nil.
func (in *Inbox) dozeOver() *signals.Why {
	switch r := in.record; {
	case !r.Dozes():
		return nil
	case r.Reached(in.now, r.SuspendAt):
		return &signals.Why{Reason: signals.ReasonIdle}
	}
	return in.record.Task.Evict
}

// serveDozer ends the Triage with which a Serve task begins for a dozer, since that may need no
// runner, or need it only to cancel the frozen work.
func (in *Inbox) serveDozer(done signals.TaskDone) {
	if why := in.record.CloseDue(in.now); why != nil {
		done.Want, done.Why = signals.WantClose, *why
	}
	switch {
	case done.Want == signals.WantSandbox:
	case done.Want != "" && len(in.record.Unfinished) > 0:
		in.parting = &done
	default:
		done.Want = cmp.Or(done.Want, signals.WantDoze)
		in.conclude(done)
		return
	}
	in.serving = true
	in.attach()
}

// moveAtRest suspends a session whose node has no room for it. Its next pod goes where there is.
func (in *Inbox) moveAtRest() {
	if r := in.record; r.Moving != "" && in.runner.ending == nil && !in.working() && len(r.Stops) == 0 && in.due(r.ActiveAt.Add(moveAfter)) {
		in.end(signals.WantSuspend, signals.Why{Reason: signals.ReasonNoRoom, Message: r.Moving})
	}
}
