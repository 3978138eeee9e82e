// Package session_test runs the whole core, lifecycle, record and inbox, in a small world in memory.
// The world only stands in for Temporal, NATS, the runner and Kubernetes, and has no rules of its
// own. Transcripts tell set stories in it, and the simulation random ones.
package session_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/lifecycle"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

var (
	address = events.Address{Tenant: "default", Session: "s"}
	dawn    = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
)

// world is all that surrounds the core. This file is Temporal, ingest and the watcher.
type world struct {
	now time.Time
	// tick is how long a step of the workflow, or a publish, takes.
	tick    time.Duration
	catalog *catalog.Catalog
	// tell, if set, hears of all that happens.
	tell func(note)

	// state is that of the workflow, if one is running. inputs wait for its next step.
	running bool
	state   lifecycle.State
	inputs  []signals.Input
	wakeAt  time.Time
	nudge   *signals.Nudge
	// orphaned says that it was terminated and has no successor yet.
	orphaned bool
	// long says that the run's history is long enough.
	long bool

	// attempts are the tasks under way. All but one have been given up on, and do not know it.
	attempts []*attempt
	// bias decides which of several things that are ready a Serve task hears of first.
	bias int

	// unrung are the sequences that ingest has yet to ring.
	unrung []uint64
	bells  []signals.Doorbell

	store
	cluster
	shelf
	vault
	books
	// runners are by incarnation.
	runners map[uint64]*runner
	audit
}

// note is something that has happened. It is put into words only if someone is to read it.
type note struct {
	kind   noteKind
	format string
	args   []any
}

func (n note) String() string { return fmt.Sprintf(n.format, n.args...) }

// A noteKind says who can see it.
type noteKind int

const (
	// seen is what users can, in the output or in the sandbox.
	seen noteKind = iota
	// written is a change to what only Lullwake reads.
	written
	// planned is a task or a nudge.
	planned
)

func newWorld(tenants *catalog.Catalog) *world {
	return &world{
		vault: newVault(), now: dawn, catalog: tenants, runners: map[uint64]*runner{}, audit: audit{fates: map[string]fate{}},
		cluster: cluster{boxes: map[uint64]box{}, beganAs: map[uint64]string{}}, shelf: shelf{spareBoxes: map[string]spareBox{}},
		store: store{input: log{id: "in"}, control: log{id: "control"}, ledger: map[string]*record.Entry{}, published: map[string]time.Time{}},
	}
}

// afterCrash returns a copy of the world in which every worker has just died, as a task's memory
// cannot be copied.
func (w *world) afterCrash() *world {
	c := *w
	c.tell, c.attempts, c.inputs, c.unrung = nil, nil, slices.Clone(w.inputs), slices.Clone(w.unrung)
	c.boxes, c.ledger, c.published, c.runners = maps.Clone(w.boxes), maps.Clone(w.ledger), maps.Clone(w.published), maps.Clone(w.runners)
	c.sent, c.fates = slices.Clone(w.sent), maps.Clone(w.fates)
	c.beganAs, c.shelf = maps.Clone(w.beganAs), w.shelf.afterCrash()
	c.vault = w.vault.afterCrash()
	for incarnation, r := range w.runners {
		c.runners[incarnation] = r.clone()
	}
	// These are never changed in place, so the copies can share what they hold so far.
	c.bells, c.reports, c.unreported = slices.Clip(w.bells), slices.Clip(w.reports), slices.Clip(w.unreported)
	c.input.messages, c.control.messages = slices.Clip(w.input.messages), slices.Clip(w.control.messages)
	if a := w.awaited(); a != nil && a.result != nil {
		c.signal(a.result)
	} else if a != nil {
		c.signal(signals.TaskFailed{Fault: signals.FaultOurs})
	}
	return &c
}

func (w *world) note(kind noteKind, format string, args ...any) {
	if w.tell != nil {
		w.tell(note{kind, format, args})
	}
}

// ring rings for any one event, since replicas of ingest overtake each other.
func (w *world) ring(i int) {
	bell := signals.Doorbell{First: w.unrung[i], Floor: w.unrung[0] - 1}
	w.unrung, w.bells = slices.Delete(w.unrung, i, i+1), append(w.bells, bell)
	w.signalWithStart(bell)
}

// rouse has the workflow look at its record, and starts it if need be.
func (w *world) rouse() { w.signalWithStart(signals.Doorbell{Control: true}) }

func (w *world) signalWithStart(bell signals.Doorbell) {
	if !w.running {
		w.running, w.orphaned, w.state = true, false, lifecycle.New(address)
	}
	w.signal(bell)
}

func (w *world) signal(in signals.Input) {
	if w.running {
		w.inputs = append(w.inputs, in)
	}
}

func (w *world) terminate() {
	w.orphaned = w.orphaned || w.running
	w.endWorkflow()
}

// endWorkflow leaves its task running.
func (w *world) endWorkflow() {
	if a := w.awaited(); a != nil {
		a.abandoned = true
	}
	w.running, w.state, w.inputs, w.wakeAt, w.nudge, w.long = false, lifecycle.State{}, nil, time.Time{}, nil, false
	// Fences follow the clock, and a successor does not start within the same instant.
	w.now = w.now.Add(time.Second)
}

// awaited returns the attempt that the workflow waits for, or nil.
func (w *world) awaited() *attempt {
	if i := slices.IndexFunc(w.attempts, func(a *attempt) bool { return !a.abandoned }); i >= 0 {
		return w.attempts[i]
	}
	return nil
}

func (w *world) reached(t time.Time) bool { return !t.IsZero() && !t.After(w.now) }

// step is one pass of the workflow's loop.
func (w *world) step() {
	if w.long {
		w.inputs = append(w.inputs, signals.Yield{})
	}
	var effects lifecycle.Effects
	w.state, effects = lifecycle.Step(w.state, w.now, w.inputs...)
	w.inputs, w.wakeAt, w.now = nil, effects.WakeAt, w.now.Add(w.tick)
	w.checkStep(effects)
	if task := effects.Task; task != nil {
		w.note(planned, "%s: %s", w.state.Phase, task.Kind)
		w.attempts = append(w.attempts, &attempt{world: w, Task: *task, next: (*attempt).begin})
	}
	if effects.Nudge != nil {
		w.note(planned, "nudge")
		w.nudge = effects.Nudge
	}
	switch {
	case effects.Done:
		w.note(planned, "the workflow ends")
		w.endWorkflow()
	case effects.Continue:
		w.continueAsNew()
	}
}

func (w *world) continueAsNew() {
	stored, err := json.Marshal(w.state)
	w.state, w.long = lifecycle.State{}, false
	w.promise(err == nil && json.Unmarshal(stored, &w.state) == nil, nothingSticks, "the state cannot be carried over")
	w.promise(len(stored) < 2<<10, asleepIsFree, "the state has grown")
	w.step()
}

// proceed does the next thing that takes no time, and reports whether there was any.
func (w *world) proceed() bool {
	a := w.awaited()
	switch {
	case len(w.inputs) > 0 || w.reached(w.wakeAt):
		w.step()
	case a != nil && a.result != nil:
		w.signal(a.result)
		w.forget(a)
	case a != nil && a.work():
	case w.nudge != nil:
		w.loseNudge()
	case len(w.unrung) > 0:
		w.ring(0)
	case w.reconcile():
	case len(w.unreported) > 0:
		w.report()
	case w.orphaned && !w.running:
		// The reaper starts a successor.
		w.rouse()
	default:
		return false
	}
	return true
}

// nextTimer is when the workflow or its task next does something by itself, or zero.
func (w *world) nextTimer() time.Time {
	if a := w.awaited(); a != nil {
		return record.Earliest(w.wakeAt, a.wakeAt)
	}
	return w.wakeAt
}

func (w *world) forget(a *attempt) {
	w.attempts = slices.DeleteFunc(w.attempts, func(other *attempt) bool { return other == a })
}

// giveUp times the workflow's task out, however far it has got. It may have died or may go on.
func (w *world) giveUp(a *attempt, dies bool) {
	w.signal(signals.TaskFailed{Fault: signals.FaultOurs})
	if a.abandoned = true; dies {
		w.forget(a)
	}
}

func (w *world) loseNudge() {
	if w.nudge != nil {
		w.nudge = nil
		w.signal(signals.Nudged{})
	}
}

func (w *world) report() {
	if !w.watcherDown {
		w.signal(signals.Observed(w.unreported[0]))
	}
	w.missed = w.missed || w.watcherDown
	w.unreported = w.unreported[1:]
}

func (w *world) current() sandbox.Status { return w.status(w.record.Incarnation) }
