package session_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const (
	fallbackRead = 5 * time.Second
	queueFor     = time.Minute
)

// attempt is a task on a worker. It asks the core what to do, as services/worker/tasks.go does, and
// does one thing at a time, so that it can be cut off or overtaken between any two.
type attempt struct {
	*world
	signals.Task
	abandoned bool

	editor *record.Editor
	inbox  *inbox.Inbox
	// effects come first, and then next, which reports whether it did anything.
	effects []record.Effect
	next    func(*attempt) bool
	// wakeAt is when it has more to do, whatever happens.
	wakeAt time.Time
	done   signals.TaskDone
	result signals.Input
	// marks says that it has taken a spare, and has yet to mark it.
	marks bool

	serving
}

// sandboxError is a failure of the cluster or the runner.
type sandboxError signals.Fault

func (e sandboxError) Error() string { return "the call was " + string(e) }

// work does one more thing, and reports whether it could.
func (a *attempt) work() bool {
	switch {
	case a.result != nil:
		return false
	case len(a.effects) == 0:
		return a.next(a)
	}
	effect := a.effects[0]
	a.effects = a.effects[1:]
	if err := a.carryOut(effect); errors.As(err, new(sandboxError)) {
		a.broken = cmp.Or(a.broken, err)
	} else if err != nil {
		a.fail(err)
	}
	return true
}

// then carries out the editor's effects, and goes on to a stage.
func (a *attempt) then(next func(*attempt) bool) bool {
	a.effects, a.next = a.editor.Effects(), next
	return true
}

func (a *attempt) fail(err error) bool {
	failure := signals.TaskFailed{Fault: signals.FaultOurs, Message: err.Error()}
	if superseded, is := errors.AsType[record.SupersededError](err); is {
		failure.Fence = superseded.Fence
	}
	if fault, is := errors.AsType[sandboxError](err); is {
		failure.Fault = signals.Fault(fault)
	}
	a.note(planned, "%s fails: %s", a.Kind, err)
	if errors.Is(err, errSpoilt) && a.inbox.Taking() != "" {
		r := copyOf(a.record)
		r.Trouble.NoteFailure(a.inbox.Taking(), err.Error())
		_ = a.saveRecord(r, &r.Stamp) // it has only just been read
	}
	a.result = failure
	return true
}

func (a *attempt) settings() signals.Facts {
	profile, err := a.catalog.Resolve(address.Tenant, a.editor.Profile)
	if err != nil {
		profile = catalog.DefaultProfile()
	}
	return signals.Facts{FallbackRead: fallbackRead, StartTimeout: profile.StartTimeout, Stows: profile.SleepsAsSnapshot}
}

func (a *attempt) begin() bool {
	var err error
	if a.editor, err = record.Edit(new(copyOf(a.record)), a.Task); err != nil {
		return a.fail(err)
	}
	if done, moot := a.editor.Moot(a.now, a.settings()); moot {
		a.result = done
		return true
	}
	switch a.Kind {
	case signals.Triage, signals.Queue, signals.Serve:
		describe := func(l log) inbox.Log { return inbox.Log{ID: l.id, MaxQueued: int64(l.maxQueued)} }
		a.inbox = inbox.New(a.editor, inbox.Config{
			Catalog: a.world, Input: describe(a.input), Control: describe(a.control), MaxPayload: maxPayload, Snapshots: !a.noStore,
			ReserveSpan: func(string, string) string { return "" },
		})
		if a.began, a.polledAt = a.now, a.now; a.Kind == signals.Serve {
			return a.then((*attempt).serve)
		}
		return a.then((*attempt).triage)
	case signals.Alarm:
		a.editor.WriteFence(a.now, 0)
		return a.then((*attempt).doWhatIsDue)
	case signals.Stow:
		a.editor.WriteFence(a.now, 0)
		return a.then((*attempt).stow)
	}
	a.editor.WriteFence(a.now, 0)
	return a.then((*attempt).provision)
}

// Resolve reads the catalog as it is now.
func (w *world) Resolve(tenant, profile string) (catalog.Profile, error) {
	return w.catalog.Resolve(tenant, profile)
}

func (a *attempt) save() bool {
	a.editor.SaveChanges()
	return a.then((*attempt).finish)
}

func (a *attempt) finish() bool {
	a.done.Facts = a.editor.Facts(a.settings())
	if a.MayServe && a.Kind == signals.Serve {
		a.done.Sandbox = a.Sandbox
	}
	a.result = a.done
	return true
}

func (a *attempt) triage() bool {
	if a.effects = a.inbox.Step(a.now); len(a.effects) > 0 {
		return true
	}
	if a.done = *a.inbox.Done(); a.done.Want == signals.WantSandbox && a.editor.NeedsSlot() {
		if a.join(&a.awakeTicket, "awake"); a.awakeFull {
			a.done.Want, a.done.Why = a.editor.WithoutSlot(a.now, 1, a.catalog.Quota(address.Tenant).Wait)
		}
	}
	if a.done.Want == signals.WantSandbox && a.inbox.MayServe() {
		return a.then((*attempt).atHand)
	}
	if a.done.Want != signals.WantSlot || a.Kind != signals.Queue || a.reached(a.began.Add(queueFor)) {
		return a.finish()
	}
	a.wakeAt, a.stirred = a.began.Add(queueFor), false
	return a.then((*attempt).awaitSlot)
}

// atHand looks for a sandbox that needs no Start.
func (a *attempt) atHand() bool {
	if a.editor.Dozes() {
		return a.serveOn(a.Sandbox)
	}
	return a.takeSpare()
}

func (a *attempt) serveOn(status sandbox.Status) bool {
	a.inbox.ServeOn(a.now, status)
	a.Task = a.editor.Task
	return a.then((*attempt).serve)
}

func (a *attempt) awaitSlot() bool {
	if a.awakeFull && !a.stirred && !a.reached(a.wakeAt) {
		return false
	}
	a.inbox.Reread()
	return a.then((*attempt).triage)
}

func (a *attempt) join(ticket *bool, line string) {
	if !*ticket {
		a.note(written, "ticket: %s, taken", line)
		*ticket, a.strayTicket = true, a.strayTicket || a.record.Fence > a.Fence
	}
}

func (a *attempt) doWhatIsDue() bool {
	switch e := a.editor; {
	case e.Pending() || e.SendAlarm(a.now):
		return a.then((*attempt).doWhatIsDue)
	case e.Reached(a.now, e.NextAmend()):
		a.tryAmend()
		e.Save()
	}
	return a.then(func(a *attempt) bool {
		if a.editor.Reached(a.now, a.editor.ReadBy()) {
			a.rouse()
		}
		return a.finish()
	})
}

func (a *attempt) tryAmend() {
	switch {
	case !a.editor.AmendDue(a.now):
	case a.apiFault != "":
		a.note(planned, "the claim cannot be amended")
		a.editor.AmendFailed(a.now)
	default:
		a.note(written, "claim: amended")
		a.editor.SetAmended(false)
	}
}

// provision makes the task's call to the cluster.
func (a *attempt) provision() bool {
	e, call := a.editor, a.editor.Call()
	switch {
	case a.record.Fence > a.Fence:
		// The provider's fence, and the time that a call has, see to that.
		return a.fail(errConflict)
	case call == record.Amend:
		a.tryAmend()
		return a.save()
	case a.apiFault != "":
		if a.apiFault == signals.FaultRefused {
			a.refusedDelete = a.refusedDelete || call == record.Shed || a.Kind == signals.Delete || a.Kind == signals.Release
			a.missed = a.missed || (a.Kind == signals.Observe || a.Kind == signals.Shrink) && (e.Dozes() || !e.Change.State.HasPod())
		}
		return a.fail(sandboxError(a.apiFault))
	}
	a.checkCall(a.Kind)
	if a.Kind == signals.Start {
		if a.join(&a.awakeTicket, "awake"); e.Amended {
			e.SetAmended(false)
		}
	}
	if call == record.Create && a.settleSpare() {
		return a.then((*attempt).provision)
	}
	if _, exists := a.boxes[e.Incarnation]; exists {
		a.promise(e.Spare == a.beganAs[e.Incarnation], sparesHold, "the record does not name the session's sandbox")
	}
	a.note(planned, "cluster: %s sandbox %d", call, e.Incarnation)
	switch {
	case call == record.Create && e.Unfit:
		a.edit(e.Incarnation, (*box).remove)
		e.Discarded(a.now)
		return a.then((*attempt).provision)
	case call == record.Create:
		a.create(e.Incarnation, e.OnDemand)
		e.Created(a.status(e.Incarnation))
		a.edit(e.Incarnation, (*box).resume)
	case call == record.Resume:
		a.edit(e.Incarnation, (*box).resume)
	case call == record.Shrink:
		a.shrink()
	case call == record.Suspend:
		a.edit(e.Incarnation, (*box).suspend)
	case call == record.Delete:
		a.edit(e.Incarnation, (*box).remove)
		delete(a.sleeps, e.AbandonStow())
		a.discardOutgrown(e.Record)
	case call == record.Shed, call == record.Discard:
		a.checkShed()
		a.edit(e.Incarnation, (*box).remove)
	}
	if a.done.Sandbox = a.status(e.Incarnation); call == record.Discard || call == record.Shed && a.done.Sandbox.Phase == sandbox.PhaseAbsent {
		e.Discarded(a.now)
	}
	return a.save()
}

// carryOut does the effects that need only the store.
func (a *attempt) carryOut(effect record.Effect) (err error) {
	switch e := effect.(type) {
	case record.Save:
		if a.editor.Revision == a.record.Revision {
			a.checkSave(e)
		}
		return a.saveRecord(e.Record, &a.editor.Stamp)
	case record.PublishState:
		if a.emit(e.ID) {
			a.note(seen, "state %s", explained(string(e.Change.State), e.Change.Reason, e.Change.Message))
		}
	case record.FileUsage:
		a.fileUsage(e.Days)
	case record.ReturnTicket:
		return a.returnTicket(e.Open)
	case record.SendAlarm:
		return a.sendAlarm(e.Alarm)
	case inbox.Scout:
		a.scout(true, 0)
		a.scout(false, e.SkipTo)
	case *inbox.Load:
		if rest := a.log(e.Control).after(e.Sequence - 1); len(rest) > 0 && rest[0].Cause.Sequence == e.Sequence {
			e.Input = &rest[0].Input
		}
	case inbox.Trim:
		a.note(written, "log: %s, trimmed", a.log(e.Control).id)
		a.log(e.Control).messages = a.log(e.Control).after(e.Through)
	case inbox.Erase:
		l := a.log(e.Control)
		a.note(written, "log: %s, %d erased", l.id, len(e.Sequences))
		l.messages = slices.DeleteFunc(slices.Clone(l.messages), func(m *message) bool { return slices.Contains(e.Sequences, m.Cause.Sequence) })
	case *inbox.ReadEntry:
		if e.Entry, err = a.entry(e.Key); !e.Tolerant {
			return err
		}
	case *inbox.Purge:
		return a.purge(e)
	case *inbox.Weigh:
		if a.storageFull {
			e.Shortage = "the storage is used up"
		}
	case *inbox.Admit:
		a.join(&a.openTicket, "open")
		if e.Admitted, e.Limit = !a.openFull, 1; !e.Admitted {
			return a.returnTicket(true)
		}
	case inbox.SaveEntry:
		a.handed = e.Entry
		return a.saveEntry(e.Entry, e.Stamp)
	case *inbox.CreateEntry:
		if e.Created = a.ledger[e.Entry.Key] == nil && e.Entry.Key != a.unreadable; e.Created {
			a.handed = *e.Entry
			return a.saveEntry(*e.Entry, &e.Entry.Stamp)
		}
	case inbox.Settle:
		return a.settleEntry(e)
	case inbox.Repeat:
		a.publishResult(&e.Entry, e.Log, e.Cause)
	case inbox.PublishOutput:
		if a.emit(fmt.Sprint(e.Output.Stream, e.Entry.Key, e.Output.Offset)) {
			a.note(seen, "output %s: %s at %d", e.Entry.Cause.ID, e.Output.Stream, e.Output.Offset)
		}
	case inbox.PublishChange:
		if a.emit(fmt.Sprint("change", e.Entry.Key, e.Change.Index)) {
			a.note(seen, "change %s: %s", e.Entry.Cause.ID, e.Change.Path)
		}
	case inbox.CopyToAgent:
		if a.emit(e.Event.ID()) {
			a.note(seen, "agent: %s %s, caused by %s", e.Event.Type(), e.Event.Data(), a.nameOf(events.CauseOf(e.Event)))
		}
	default:
		if !a.carryOutOnVault(effect) {
			return a.carryOutOnRunner(effect)
		}
	}
	return nil
}

func (a *attempt) scout(control bool, skipTo uint64) {
	q := a.inbox.Queue(control)
	for _, m := range a.log(control).after(q.Scouted) {
		if m.Cause.Sequence >= skipTo {
			q.Add(&m.Input, m.storedAt, m.size)
		} else {
			a.promise(a.find(m.log, m.Cause.Sequence).answered, inOrder, "a task was told to skip an unread event")
		}
	}
}

// settleEntry publishes in a second move, so that a crash can come between the two.
func (a *attempt) settleEntry(settle inbox.Settle) error {
	entry := settle.Entry
	err := a.saveEntry(entry, settle.Stamp)
	if settle.Insist && errors.Is(err, errConflict) {
		if stored := *a.ledger[entry.Key]; stored.Result != nil {
			entry, err = stored, nil
		} else {
			err = a.saveEntry(entry, &stored.Stamp)
		}
	}
	a.effects = append([]record.Effect{inbox.Repeat{Entry: entry, Log: entry.Log, Cause: entry.Cause}}, a.effects...)
	return err
}

func (a *attempt) returnTicket(open bool) error {
	ticket, line := &a.awakeTicket, "awake"
	if open {
		ticket, line = &a.openTicket, "open"
	}
	if !*ticket {
		return nil
	}
	if a.editor.Revision != a.record.Revision {
		return errConflict
	}
	a.note(written, "ticket: %s, returned", line)
	*ticket = false
	return nil
}

func (a *attempt) sendAlarm(due events.Alarm) error {
	entry, err := a.entry(record.WorkKey(due.Source, due.ID))
	if err != nil {
		return err
	}
	if entry.Alarm == nil {
		// A task set it and was cut off, and the next did not accept its event.
		a.promise(slices.ContainsFunc(a.sent, func(s sent) bool {
			return s.key == entry.Key && s.result != nil && s.result.Outcome != events.OutcomeOK
		}), alarmsRing, "an alarm has no event")
		a.editor.AlarmSent(a.now, false)
		return nil
	}
	wake := decode(string(entry.Alarm))
	stored := a.publish(false, wake)
	if stored {
		a.note(seen, "alarm %s goes off", due.ID)
		a.checkAlarm(entry, wake)
	}
	a.editor.AlarmSent(a.now, !stored)
	return nil
}
