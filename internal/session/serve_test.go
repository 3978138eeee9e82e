package session_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	pollInterval   = 2 * time.Second
	soundAfter     = 10 * time.Second
	settleAfter    = 100 * time.Millisecond
	runnerCapacity = 4
)

// serving is what a Serve task has besides its inbox: a stream, and things to hear of.
type serving struct {
	began, polledAt time.Time
	// settleAt is when it is to do what a wake does not wait for, or zero.
	settleAt time.Time
	// attached says that the stream has been opened, and broken why it is no more.
	attached bool
	broken   error
	// received is the offset of the last item of the outbox that has come.
	received uint64
	// handed is the last entry saved, and reply what the runner has answered to its work.
	handed    record.Entry
	reply     func()
	transfers []transfer
	asked     *signals.Nudge

	newInput, newControl bool
	// stirred says that something has happened since the last poll. Other polls need no waiting for.
	stirred bool
}

// transfer is an upload or a download. It goes on until it is given an outcome.
type transfer struct {
	key     string
	upload  bool
	outcome *events.Result
	// snapshot is set for the bytes of one.
	snapshot *record.SnapshotWork
}

// stream returns the runner if this task's stream to it is open, or else nil.
func (a *attempt) stream() *runner {
	if r := a.runnerOf(a.editor.Incarnation); r != nil && r.stream == a.Fence && a.runnerFault == "" {
		return r
	}
	return nil
}

var errStream = sandboxError(signals.FaultUnavailable)

// serve is the loop of services/worker/internal/serve.
func (a *attempt) serve() bool {
	if err := a.broken; err != nil {
		if a.broken = nil; !a.inbox.Broke(a.now.Sub(a.began) > soundAfter) {
			return a.fail(err)
		}
	}
	if a.effects = a.inbox.Step(a.now); len(a.effects) > 0 {
		return true
	}
	if a.tryAmend(); a.inbox.Done() != nil {
		a.done = *a.inbox.Done()
		return a.save()
	}
	return a.then((*attempt).listen)
}

// listen passes on one of the things that are ready to be heard.
func (a *attempt) listen() bool {
	ears := [...]func(*attempt) bool{
		(*attempt).hearReply, (*attempt).hearOutbox, (*attempt).hearTransfer, (*attempt).hearLogs, (*attempt).hearClock, (*attempt).hearNudge,
	}
	for i := range ears {
		if ears[(i+a.bias)%len(ears)](a) {
			a.next = (*attempt).serve
			return true
		}
	}
	if a.wakeAt = record.Earliest(a.inbox.WakeAt(), a.settleAt); a.stirred {
		a.wakeAt = record.Earliest(a.wakeAt, a.polledAt.Add(pollInterval))
	}
	return false
}

func (a *attempt) hearReply() bool {
	reply := a.reply
	if a.reply = nil; reply != nil {
		reply()
	}
	return reply != nil
}

func (a *attempt) hearOutbox() bool {
	r := a.stream()
	if r == nil {
		a.broken = errStream
		return true
	}
	i := slices.IndexFunc(r.outbox, func(it item) bool { return it.offset > a.received })
	if i < 0 {
		return false
	}
	it := r.outbox[i]
	switch entry := a.inbox.Running(it.key); {
	case it.emitted != nil:
		a.forward(it)
	case entry == nil:
	case it.change != nil:
		a.inbox.Changed(a.now, it.key, *it.change, int64(len(it.change.Path)), a.storageFull)
	case it.output != nil:
		a.inbox.Output(a.now, it.key, *it.output, int64(len(it.output.Bytes())), a.storageFull)
	case entry.Snapshot != nil && entry.Snapshot.Create != nil:
		a.fetchTaken(entry, it)
	case it.content && entry.Result == nil:
		a.note(seen, "download %s", entry.Cause.ID)
		a.transfers = append(a.transfers, transfer{key: it.key})
		a.inbox.Fetching(it.key, it.offset)
	default:
		a.dropConveyance(it.key)
		a.inbox.Ended(a.now, it.key, *it.outcome)
	}
	a.received, a.stirred = it.offset, true
	a.inbox.Received(it.offset)
	return true
}

func (a *attempt) forward(it item) {
	e, err := a.inbox.Emitted(a.now, it.key, it.emitted)
	switch {
	case err != nil:
		a.note(seen, "dropped: %s", err)
	case events.TraitsOf(e.Type()).FromAgent:
		data, _ := events.Encode(e) // Emitted has shown that it does
		a.publish(false, decode(string(data)))
	case a.storageFull:
		a.inbox.DroppedEmitted(it.key)
	default:
		cause := events.CauseOf(e)
		a.note(seen, "agent: %s from %s, caused by %s, correlation %q, trace %q", e.Type(), e.Source(), cause.ID, cause.CorrelationID, cause.TraceParent)
	}
}

func (a *attempt) hearTransfer() bool {
	i := slices.IndexFunc(a.transfers, func(t transfer) bool { return t.outcome != nil })
	if i < 0 {
		return false
	}
	t := a.transfers[i]
	a.transfers = slices.Delete(a.transfers, i, i+1)
	switch {
	case t.snapshot != nil:
		a.conveyed(t)
	case !t.upload:
		a.inbox.Ended(a.now, t.key, *t.outcome)
	case t.outcome.Outcome == events.OutcomeFailed:
		a.inbox.Uploaded(t.outcome)
	default:
		a.inbox.Uploaded(nil)
	}
	return true
}

// endTransfer reports whether there was one for a key.
func (a *attempt) endTransfer(key string, outcome events.Result) bool {
	i := slices.IndexFunc(a.transfers, func(t transfer) bool { return t.key == key && t.outcome == nil })
	if i >= 0 {
		a.transfers[i].outcome = &outcome
	}
	return i >= 0
}

func (a *attempt) hearLogs() bool {
	switch {
	case a.newControl:
		a.newControl = false
		a.inbox.Reread()
	case a.newInput:
		a.newInput = false
		a.scout(false, 0)
	default:
		return false
	}
	return true
}

// settleIn tells the workflow of a Serve that began as a Triage.
func (a *attempt) settleIn() {
	a.settleAt = time.Time{}
	a.restore()
	switch {
	case !a.MayServe:
	case a.deaf:
		a.inbox.Yield()
	default:
		a.note(planned, "the Triage says that it serves")
		a.signal(signals.Serving{Fence: a.Fence, Facts: a.editor.Facts(a.settings()), Sandbox: a.Sandbox})
	}
}

func (a *attempt) hearClock() bool {
	if a.reached(a.settleAt) {
		a.settleIn()
		return true
	}
	if a.reached(a.polledAt.Add(pollInterval)) {
		a.polledAt, a.stirred = a.now, false
		a.inbox.Poll(a.now)
		a.restore()
		return true
	}
	return a.reached(a.inbox.WakeAt())
}

func (a *attempt) hearNudge() bool {
	if a.nudge == nil || a.nudge.Fence != a.Fence || a.asked != nil {
		return false
	}
	a.asked = a.nudge
	a.inbox.Nudged(a.now, *a.nudge)
	return true
}

func (a *attempt) carryOutOnRunner(effect record.Effect) error {
	switch e := effect.(type) {
	case inbox.Attach:
		return a.attach(e.KeepFrozen)
	case inbox.Upload:
		a.note(seen, "upload %s", e.Object.Name)
		a.transfers = append(a.transfers, transfer{key: e.Key, upload: true})
	case inbox.Abort:
		a.note(seen, "abort the transfer")
		a.endTransfer(e.Key, events.Result{Outcome: events.OutcomeCancelled})
	case *inbox.Resize:
		a.resize(e)
	case *inbox.AskUpgrade:
		e.Possible = a.newerRunner
	case inbox.Reply:
		a.note(planned, "reply: idle in %s", e.IdleIn)
		if a.asked == a.nudge {
			a.nudge = nil
			a.signal(signals.Nudged(e))
		}
		a.asked = nil
	default:
		return a.call(effect)
	}
	return nil
}

// call does an effect that needs the stream.
func (a *attempt) call(effect record.Effect) error {
	r := a.stream()
	if r == nil {
		return errStream
	}
	switch e := effect.(type) {
	case inbox.Start:
		a.promise(!r.quiesced && !r.frozen, neverAsleepAtWork, "work is handed to a runner that has been told there is no more")
		a.reply = func() { a.inbox.Started(a.now) }
		if declined := a.start(r, e, &a.handed); declined != nil {
			a.reply = func() { a.inbox.Declined(a.now, *declined) }
		}
	case inbox.Cancel:
		if !r.stuck && r.end(e.Key, events.Result{Outcome: events.OutcomeCancelled}) {
			a.note(seen, "stop %s", a.nameOf(a.ledger[e.Key].Cause))
		}
	case inbox.Acknowledge:
		r.outbox = slices.DeleteFunc(r.outbox, func(it item) bool { return it.offset <= e.Through })
	case *inbox.Freeze:
		a.freeze(r, e)
	case *inbox.Quiesce:
		r.quiesced = len(r.running) == 0
		e.Agreed = r.quiesced
	default:
		panic(fmt.Sprintf("no handler for the effect %T", effect))
	}
	return nil
}

func (a *attempt) attach(keepFrozen bool) error {
	if a.marks && !a.mark() {
		a.editor.MissSpare()
		return nil
	}
	b, r := a.boxes[a.editor.Incarnation], a.runnerOf(a.editor.Incarnation)
	switch {
	case a.apiFault != "":
		return sandboxError(a.apiFault)
	case a.runnerFault != "":
		return sandboxError(a.runnerFault)
	case r == nil || r.pod != a.Sandbox.PodUID || r.fence > a.Fence:
		return errStream
	case b.unfit && a.editor.Pooled(a.Sandbox):
		a.editor.TurnDown()
		return nil
	}
	r.fence, r.stream, r.quiesced, a.attached, a.attachedAt = a.Fence, a.Fence, false, true, len(a.reports)-1
	if r.frozen && !keepFrozen {
		a.note(seen, "thaw")
		r.frozen = false
	}
	a.settleAt = a.now.Add(settleAfter)
	a.inbox.Attached(inbox.Attachment{
		Journal: r.journal, Process: r.process, WorkspaceEmpty: r.fresh, Used: r.used, Known: r.known(), Capacity: runnerCapacity, GracePeriod: 5 * time.Second,
	})
	r.used = r.used || a.editor.Seed == ""
	if r.outdated {
		a.inbox.RunnerOutdated()
	}
	return nil
}
