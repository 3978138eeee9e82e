// Package inbox orders and judges a session's events, and follows the work that they start. It is
// the one judge of every valid CloudEvent, so none is both refused and run.
//
// It does no I/O and reads no clock. The other methods of an [Inbox] tell it what has happened, and
// [Inbox.Step] returns what to do about it, under the terms of package record. A task calls Step
// and carries out the effects until there are none.
package inbox

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// Config is what an inbox knows besides the record.
type Config struct {
	Catalog interface {
		Resolve(tenant, profile string) (catalog.Profile, error)
	}
	Input, Control Log
	// MaxPayload is the size of the largest message that can be stored.
	MaxPayload int64
	// Snapshots says that there is a store for them.
	Snapshots bool
	// ReserveSpan returns the traceparent that an event's work is to run under, or "".
	ReserveSpan func(traceParent, traceState string) string
}

// Inbox is one task's view of a session's events and work.
type Inbox struct {
	config  Config
	record  *record.Editor
	address events.Address
	now     time.Time

	input, control *Queue
	siding         *siding
	// scout is set while the logs may hold what the queues lack.
	scout  *Scout
	fenced bool
	// blanked says that a purge has erased the record and the logs.
	blanked bool
	// admitting says that the session may have taken a ticket among the open ones.
	admitting bool
	// serving says that the task uses the runner, and parting, if set, that this is only to cancel a
	// dozer's work before that end.
	serving bool
	parting *signals.TaskDone
	// runner is nil in Triage, where the queue stops at the first event that needs one.
	runner *runner

	// asked are the questions of this step, and answered those of earlier ones that still hold.
	asked, answered map[question]record.Effect
	// taking is the item that this step's effects are for, if they are for one, and declined that of the next.
	taking, declined *Item
	// upgradeAt is the earliest that an outdated runner may be replaced.
	upgradeAt time.Time
	wakeAt    time.Time
	done      *signals.TaskDone
}

// New returns the inbox of a Triage, Queue or Serve task.
func New(r *record.Editor, config Config) *Inbox {
	scout := &Scout{SkipTo: r.Task.SkipTo}
	if r.Input.Log != config.Input.ID {
		// The stream is new to this session, and no sequence from before means anything.
		scout.SkipTo, r.Refusal, r.Inherited = 0, nil, 0
	}
	if r.Control.Log != config.Control.ID && r.Refusal != nil {
		r.Refusal = &record.Refusal{Through: r.Refusal.Through, Reason: r.Refusal.Reason, Message: r.Refusal.Message}
	}
	beside := &siding{tracks: map[track][]*Item{}}
	return &Inbox{
		config: config, record: r, address: r.Task.Address, scout: scout, serving: r.Task.Kind == signals.Serve && !r.Dozes(),
		input: newQueue(config.Input, &r.Input, false, beside), control: newQueue(config.Control, &r.Control, true, beside), siding: beside,
		asked: map[question]record.Effect{}, answered: map[question]record.Effect{},
	}
}

// The stages of a step. Each is reached only when those before it have nothing left to do.
var (
	triageStages = []func(*Inbox){
		(*Inbox).readLogs, (*Inbox).writeFence, (*Inbox).payOwed, (*Inbox).sendAlarm, (*Inbox).saveNotes, (*Inbox).advance,
		(*Inbox).keepDeadline, (*Inbox).erase, (*Inbox).concludeTriage,
	}
	serveStages = []func(*Inbox){
		(*Inbox).readLogs, (*Inbox).writeFence, (*Inbox).payOwed, (*Inbox).attach, (*Inbox).startDeadline, (*Inbox).sendAlarm, (*Inbox).saveNotes, (*Inbox).advance,
		(*Inbox).keepDeadline, (*Inbox).answerNudge, (*Inbox).upgradeAtRest, (*Inbox).moveAtRest, (*Inbox).showState, (*Inbox).showWait, (*Inbox).concludeServe,
	}
)

// Step returns what is to be done next, or nothing if the inbox has to wait or is [Inbox.Done].
func (in *Inbox) Step(now time.Time) []record.Effect {
	in.now, in.wakeAt, in.taking, in.declined = now, time.Time{}, in.declined, nil
	maps.Copy(in.answered, in.asked)
	clear(in.asked)
	in.followPresumption()
	stages := triageStages
	if in.serving {
		stages = serveStages
	}
	for _, stage := range stages {
		if in.record.Pending() || in.done != nil || in.runner != nil && in.runner.starting != nil {
			break
		}
		stage(in)
	}
	if !in.record.Pending() {
		clear(in.answered)
	}
	return in.record.Effects()
}

// Done returns the task's result, or nil while it is to go on.
func (in *Inbox) Done() *signals.TaskDone { return in.done }

// WakeAt is when to step again, whatever happens meanwhile. Zero is never.
func (in *Inbox) WakeAt() time.Time { return in.wakeAt }

// Taking names the stored message that the last step's effects were for, or is empty.
func (in *Inbox) Taking() string {
	if in.taking == nil {
		return ""
	}
	return in.taking.name()
}

// Queue returns the index of the control log, or of the input.
func (in *Inbox) Queue(control bool) *Queue {
	if control {
		return in.control
	}
	return in.input
}

// Reread says that the logs may have more. A Triage that was done goes on.
func (in *Inbox) Reread() { in.scout, in.done = cmp.Or(in.scout, &Scout{}), nil }

func (in *Inbox) readLogs() {
	if in.scout != nil {
		in.record.Do(*in.scout)
		in.scout, in.siding.compared = nil, in.input.Scouted
	}
}

func (in *Inbox) writeFence() {
	if !in.fenced {
		in.fenced, in.record.WaitingControl = true, in.control.Scouted
		in.refit()
		in.record.WriteFence(in.now, in.input.Scouted)
	}
}

// sendAlarm comes before any event, so that no cancel is told that it stopped an alarm that was due.
func (in *Inbox) sendAlarm() {
	if in.record.SendAlarm(in.now) {
		// Until its event is read, the session would seem to have nothing to stay for.
		in.Reread()
	} else {
		in.wakeAt = in.record.AlarmAt()
	}
}

// concludeTriage says what is needed for the events that could not be answered.
func (in *Inbox) concludeTriage() {
	r, head := in.record, in.waiting()
	wakes, known := in.wakesAtOnce(head)
	if !known {
		return
	}
	done := signals.TaskDone{Drained: head == nil, Wakes: wakes}
	done.Want, done.Why = in.stopWanted()
	switch state := r.Change.State; {
	case done.Want == signals.WantDoze && (state.TakesWork() || r.Dozes()):
		done.Want = signals.WantSandbox
	case done.Want == signals.WantDoze:
		// There are no processes to keep.
		done.Want = signals.WantSuspend
	case done.Want != "":
	case head != nil || r.Wake || len(r.Unfinished) > 0 && !r.Dozes():
		done.Want = signals.WantSandbox
		if head != nil && head.input != nil && !r.Wake {
			in.noteWaker(head.input.Cause)
		}
		if r.Dozes() && !r.Wake {
			// A thaw that is cut off must be finished, even if its event is then cancelled.
			r.Wake = true
			r.Save()
		}
	case r.Reached(in.now, r.SleepEnd()):
		done.Want, done.Why = signals.WantClose, signals.Why{Reason: signals.ReasonAsleep, Message: "the session slept for as long as its maxAsleep allows"}
	case in.dozeOver() != nil:
		done.Want, done.Why = signals.WantSuspend, *in.dozeOver()
	case r.Open && (state == "" || state == events.StateClosed || state == events.StateQueued || state == events.StateSuspended && r.Stowed && r.Spare != ""):
		// What came was an alarm, or has been cancelled, and it still needs a state to rest in.
		done.Want, done.Why = signals.WantSuspend, signals.Why{Reason: signals.ReasonIdle}
	}
	if in.admitting && !r.Open {
		// The event that it was for may have expired meanwhile.
		r.Do(record.ReturnTicket{Open: true})
	}
	if r.Task.Kind == signals.Serve {
		in.serveDozer(done)
		return
	}
	in.conclude(done)
}

func (in *Inbox) conclude(done signals.TaskDone) {
	in.done = &done
	in.checkpoint()
}

// checkpoint saves the record and makes room in the logs.
func (in *Inbox) checkpoint() {
	in.record.TidyUsage(in.now)
	in.record.SaveChanges()
	for _, q := range []*Queue{in.input, in.control} {
		// A closed session may never be read again.
		if q.crowded() || !in.record.Open && q.cursor.Untrimmed > 0 {
			in.record.Do(Trim{Control: q.control, Through: q.cursor.Sequence})
			q.cursor.Untrimmed, q.untrimmedBytes = 0, 0
			in.record.SaveLater()
		}
		if q.littered() {
			in.record.Do(Erase{Control: q.control, Sequences: q.cursor.Ahead})
			q.items = slices.DeleteFunc(q.items, func(it *Item) bool { return it.done })
			q.cursor.Ahead, q.aheadBytes = nil, 0
			in.record.SaveLater()
		}
	}
}

// due reports whether t has come. If not, it asks for a step at t.
func (in *Inbox) due(t time.Time) bool {
	if t.After(in.now) {
		in.wakeAt = record.Earliest(in.wakeAt, t)
	}
	return !t.After(in.now)
}

// profile returns the session's. If the operator has removed it, the defaults serve to finish what
// is under way and to close.
func (in *Inbox) profile() catalog.Profile {
	profile, err := in.config.Catalog.Resolve(in.address.Tenant, in.record.Profile)
	if err != nil {
		return catalog.DefaultProfile()
	}
	return profile
}
