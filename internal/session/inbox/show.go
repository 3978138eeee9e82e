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

const (
	// quietFor merges quick flips between running and idle.
	quietFor        = 100 * time.Millisecond
	maxWaitedFor    = 3
	maxCommandShown = 200
)

// working reports whether anything is queued, or running that keeps the session awake.
func (in *Inbox) working() bool { return in.runner.busy() || in.waiting() != nil }

// showState announces running and idle once each has held for a moment, so that a quick command
// costs no change of state.
func (in *Inbox) showState() {
	r, state := in.runner, in.record.Change.State
	if in.parting != nil || !r.adopted {
		return
	}
	if r.busy() {
		if r.busySince = cmp.Or(r.busySince, in.now); state != events.StateRunning && in.due(r.busySince.Add(quietFor-r.worked)) {
			in.record.Announce(in.now, events.StateRunning, signals.Why{})
			r.checkpointDue = false
		}
		return
	}
	if !r.busySince.IsZero() {
		r.worked, r.busySince = r.worked+in.now.Sub(r.busySince), time.Time{}
	}
	if r.checkpointDue {
		// Ingest rings Temporal for events that the record is slow to show taken.
		r.checkpointDue = false
		in.checkpoint()
	}
	if in.working() || len(in.record.Stops) > 0 || !in.due(in.record.ActiveAt.Add(quietFor)) {
		return
	}
	if r.worked = 0; state != events.StateIdle {
		in.record.Announce(in.now, events.StateIdle, signals.Why{})
	}
}

// showWait keeps the status saying what holds up a suspend or close.
func (in *Inbox) showWait() {
	if wait := in.describeWait(); !reflect.DeepEqual(wait, in.record.WaitingFor) {
		in.record.WaitingFor = wait
		in.record.Save()
	}
}

func (in *Inbox) describeWait() *events.Wait {
	stop := first(&in.input.stops)
	if stop == nil || in.runner.ending != nil {
		return nil
	}
	var work []events.Work
	for _, j := range in.runner.jobs {
		if e := j.entry; !e.LetSleep {
			work = append(work, events.Work{Type: e.Type, Source: e.Cause.Source, ID: e.Cause.ID, Command: commandOf(e), StartedAt: e.HandedAt})
		}
	}
	if len(work) == 0 {
		return nil
	}
	slices.SortFunc(work, func(a, b events.Work) int { return cmp.Or(a.StartedAt.Compare(b.StartedAt), cmp.Compare(a.ID, b.ID)) })
	wait := *stop.stop
	wait.Work = work[:min(len(work), maxWaitedFor)]
	wait.More = len(work) - len(wait.Work)
	return &wait
}

func commandOf(e *record.Entry) string {
	if e.Type != events.TypeExec && e.Type != events.TypeCodeRun {
		return ""
	}
	return record.ClipTo(e.Command, maxCommandShown)
}

// Touched restarts the idle period from a time of use, such as traffic on a port or terminal.
func (in *Inbox) Touched(at time.Time) {
	in.putOffUpgrade(at)
	switch r := in.record; {
	case !at.After(r.ActiveAt):
		return
	case in.runner == nil || !in.runner.dozing():
		r.ActiveAt = at
	case in.runner.ending.done.Why.Reason == signals.ReasonIdle:
		// It came too late to prevent the doze, and must not find a server frozen.
		r.Wake = true
	}
	in.record.SaveLater()
}

// Poll is to be called every few seconds. It finds an event whose announcement was lost, and saves
// what has waited.
func (in *Inbox) Poll(now time.Time) {
	in.now = now
	in.Reread()
	in.giveUpOverdue()
	in.noteRunning()
	// Work that has only just begun is saved with its state if it lasts, and at its end if not.
	r := in.runner
	if r.checkpointDue = (r.busy() || r.starting != nil) && in.record.Change.State != events.StateRunning; !r.checkpointDue {
		in.checkpoint()
	}
}
