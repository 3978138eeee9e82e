package lifecycle

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// world is a small model of all that surrounds [Step]. This file is Temporal, ingest and the
// watcher; cluster_test.go is the cluster, and worker_test.go the tasks.
type world struct {
	now time.Time
	// broken is the first promise that was not kept.
	broken string
	trace  []fmt.Stringer

	// state is that of the workflow, if one is running. inbox waits for its next step.
	running bool
	state   State
	inbox   []signals.Input
	wakeAt  time.Time
	nudge   *signals.Nudge
	// long says that the run's history is long enough.
	long bool
	// fence is the highest that any workflow has given out.
	fence uint64

	// attempts are the tasks under way. All but one have been given up on, and do not know it.
	attempts []attempt
	record   record

	// log holds the events without an answer, and unrung the sequences that ingest has yet to ring.
	log      []event
	sequence uint64
	unrung   []uint64
	bells    []signals.Doorbell
	// started is the sequence of the last command to start.
	started uint64
	// cancelled says that a workflow has been cancelled.
	cancelled bool

	// refusedDelete says that the cluster has refused to delete a sandbox, which is then the reaper's.
	refusedDelete bool
	// attachedAt is the index of the latest report when a runner was last reached.
	attachedAt int

	cluster
	ephemeral, quotaFull bool
}

type eventKind string

const (
	command        eventKind = "a command"
	opening        eventKind = "an open with a lifetime"
	alarmCall      eventKind = "an alarm"
	suspend        eventKind = "a suspend"
	suspendNow     eventKind = "a forced suspend"
	closure        eventKind = "a close"
	closeNow       eventKind = "a forced close"
	closeByControl eventKind = "a forced close on the control subject"
)

type event struct {
	kind     eventKind
	sequence uint64
}

func (e event) control() bool { return e.kind == closeByControl }
func (e event) closes() bool  { return e.kind == closure || e.kind == closeNow || e.control() }
func (e event) stops() bool   { return e.closes() || e.kind == suspend || e.kind == suspendNow }
func (e event) forced() bool  { return e.kind == suspendNow || e.kind == closeNow || e.control() }

func (w *world) clone() *world {
	c := *w
	c.inbox, c.attempts, c.log = slices.Clone(w.inbox), slices.Clone(w.attempts), slices.Clone(w.log)
	c.unrung, c.boxes, c.record.stops = slices.Clone(w.unrung), maps.Clone(w.boxes), slices.Clone(w.record.stops)
	// These only grow, so the copies can share what they hold so far.
	c.bells, c.reports, c.unreported = slices.Clip(w.bells), slices.Clip(w.reports), slices.Clip(w.unreported)
	c.trace = nil
	return &c
}

func (w *world) promise(kept bool, name, otherwise string) {
	if !kept && w.broken == "" {
		w.broken = name + ": " + otherwise
	}
}

// publish stores an event, after some of other sessions'.
func (w *world) publish(kind eventKind) {
	w.sequence += 3
	w.log = append(w.log, event{kind, w.sequence})
	if kind == closeByControl {
		w.signalWithStart(signals.Doorbell{Control: true, First: w.sequence})
	} else {
		w.unrung = append(w.unrung, w.sequence)
	}
}

// ring rings for any one event, since replicas of ingest overtake each other.
func (w *world) ring(i int) {
	bell := signals.Doorbell{First: w.unrung[i], Floor: w.unrung[0] - 1}
	w.unrung, w.bells = slices.Delete(w.unrung, i, i+1), append(w.bells, bell)
	w.signalWithStart(bell)
}

func (w *world) signalWithStart(bell signals.Doorbell) {
	if !w.running {
		w.running, w.state = true, New(address)
	}
	w.signal(bell)
}

func (w *world) signal(in signals.Input) {
	if w.running {
		w.inbox = append(w.inbox, in)
	}
}

// terminate ends the workflow, and leaves its task running.
func (w *world) terminate() {
	if a := w.awaited(); a != nil {
		a.abandoned = true
	}
	w.running, w.state, w.inbox, w.wakeAt, w.nudge, w.long = false, State{}, nil, time.Time{}, nil, false
	// Fences follow the clock, and a successor does not start within the same instant.
	w.now = w.now.Add(time.Second)
}

// awaited returns the attempt that the workflow waits for, or nil.
func (w *world) awaited() *attempt {
	if i := slices.IndexFunc(w.attempts, func(a attempt) bool { return !a.abandoned }); i >= 0 {
		return &w.attempts[i]
	}
	return nil
}

func (w *world) stepDue() bool {
	return len(w.inbox) > 0 || !w.wakeAt.IsZero() && !w.wakeAt.After(w.now)
}

// step is one turn of the workflow's loop.
func (w *world) step() {
	if w.long {
		w.inbox = append(w.inbox, signals.Yield{})
	}
	inputs := w.inbox
	var effects Effects
	w.state, effects = Step(w.state, w.now, inputs...)
	w.inbox, w.wakeAt = nil, effects.WakeAt
	w.trace = append(w.trace, stepTaken{w.now, inputs, w.state.Phase, effects})
	w.now = w.now.Add(time.Millisecond)

	if task := effects.Task; task != nil {
		w.promise(w.awaited() == nil, once, "two tasks are in flight")
		w.promise(task.Fence > w.fence, once, "a fence did not rise")
		w.fence, w.attempts = task.Fence, append(w.attempts, attempt{Task: *task})
	}
	if effects.Nudge != nil {
		w.promise(w.nudge == nil, nothingSticks, "two nudges are in flight")
		w.nudge = effects.Nudge
	}
	if effects.Done || effects.Continue {
		w.promise(w.awaited() == nil && w.nudge == nil, nothingSticks, "the run ended with something in flight")
	}
	switch {
	case effects.Done:
		unread := slices.ContainsFunc(w.log, func(e event) bool { return !slices.Contains(w.unrung, e.sequence) })
		w.promise(!unread, answered, "the workflow ended with an event that will not ring again")
		w.promise(!w.record.open, nothingSticks, "the workflow ended while the session is open")
		w.terminate()
	case effects.Continue:
		w.continueAsNew()
	}
}

func (w *world) continueAsNew() {
	stored, err := json.Marshal(w.state)
	w.state, w.long = State{}, false
	w.promise(err == nil && json.Unmarshal(stored, &w.state) == nil, nothingSticks, "the state cannot be carried over")
	w.promise(len(stored) < 2<<10, asleepIsFree, "the state has grown")
	w.step()
}

// progress does the next thing that would happen if nothing more went wrong, and reports whether
// there was any. Time passes only while all else waits, and never to a distant alarm or lifetime.
func (w *world) progress() bool {
	a := w.awaited()
	switch {
	case w.stepDue():
		w.step()
	case a != nil && a.result != nil:
		w.deliver(a)
	case a != nil && w.work(a):
	case w.nudge != nil:
		w.answerNudge()
	case len(w.unrung) > 0:
		w.ring(0)
	case w.reconcile():
	case len(w.unreported) > 0:
		w.report()
	case !w.running && (w.record.open || len(w.log) > 0):
		// The reaper starts a successor.
		w.signalWithStart(signals.Doorbell{Control: true})
	case w.finishCommand():
	case !w.wakeAt.IsZero() && w.wakeAt.Sub(w.now) <= idleTimeout:
		w.now = w.wakeAt
	default:
		return false
	}
	return true
}

// deliver hands the workflow the result of its task.
func (w *world) deliver(a *attempt) {
	w.signal(a.result)
	a.abandoned = true
	w.attempts = slices.DeleteFunc(w.attempts, func(a attempt) bool { return a.abandoned && a.result != nil })
}

// giveUp times the workflow's task out, however far it has got. It may have died or may go on.
func (w *world) giveUp(a *attempt, dies bool) {
	w.signal(signals.TaskFailed{Fault: signals.FaultOurs})
	if a.abandoned = true; dies {
		a.result = signals.TaskFailed{}
	}
}

func (w *world) report() {
	if !w.watcherDown {
		w.signal(signals.Observed(w.unreported[0]))
	}
	w.missed = w.missed || w.watcherDown
	w.unreported = w.unreported[1:]
}

func (w *world) current() sandbox.Status { return w.status(w.record.incarnation) }
