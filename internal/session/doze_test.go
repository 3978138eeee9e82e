package session_test

import (
	"slices"

	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/session/lifecycle"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// This file is the world's part in dozing, and what it requires of it.

func (a *attempt) freeze(r *runner, freeze *inbox.Freeze) {
	if a.noFreezer && !r.frozen {
		freeze.Refusal = "it has no freezer"
		return
	}
	if !r.frozen {
		asked := a.editor.Paused != "" || slices.ContainsFunc(a.editor.Stops, func(stop record.Stop) bool { return stop.Doze })
		a.promise(asked || !r.busy(), neverAsleepAtWork, "an idle timeout freezes a command")
		a.note(seen, "freeze")
	}
	r.frozen, freeze.Drained = true, len(r.outbox) == 0
}

func (a *attempt) shrink() {
	if pod := a.editor.Pod; a.current().PodUID == pod && a.shrunk != pod {
		a.note(seen, "requests shrunk")
		a.shrunk = pod
	}
}

// restore gives a thawed pod its requests back, as services/worker/internal/serve does beside its loop.
func (a *attempt) restore() {
	switch e := a.editor; {
	case !e.Shrunk || a.inbox.Ending() || a.record.Fence > a.Fence:
	case a.apiFault != "":
		a.stirred = true
	case a.shrunk != e.Pod:
		e.Restored()
	case a.nodeFull:
		a.stirred = true
		e.FoundNoRoom("the node is full")
	default:
		a.note(seen, "requests restored")
		a.shrunk = ""
		e.Restored()
	}
}

func (w *world) evictDozer() {
	w.note(planned, "# a dozer is asked to make room")
	w.signalWithStart(signals.Doorbell{Control: true, Evict: &signals.Why{Reason: signals.ReasonQuota}})
}

// dozeAtWork freezes work that has only just begun, and may let the session come to rest so.
func dozeAtWork(w *world, n int) {
	w.setToWork(n, slices.Concat(commands, oddWork[:2]))
	sending(dozes[1:3])(w, n/7)
	for i := 0; i < n/97%200 && w.proceed(); i++ {
	}
}

// checkDoze looks at a record that is about to replace the stored one.
func (a *attempt) checkDoze(save record.Save) {
	next, r := &save.Record, a.runner()
	if next.Dozes() && !a.record.Dozes() {
		a.promise(!next.Ephemeral, workspaceSurvives, "an ephemeral session dozes")
		a.promise(r == nil || r.frozen || r.process != next.Runner || r.fence > a.Fence, asleepIsFree, "the session dozes and its processes run")
	}
	if a.record.Dozes() && next.Change.State.TakesWork() {
		a.promise(next.Change.Epoch == a.record.Change.Epoch, workspaceSurvives, "a thaw has another pod")
	}
	a.promise(a.shrunk == "" || a.shrunk != next.Pod || next.Shrunk || !next.Change.State.TakesWork(), nothingSticks, "an awake pod stays shrunk")
}

// checkDozer looks at a session that has come to rest in a doze.
func (w *world) checkDozer() {
	r, runner := &w.record, w.runner()
	w.promise(w.awaited() == nil && w.state.Phase == lifecycle.Dozing, asleepIsFree, "a dozer has a task")
	w.promise(w.awakeTicket, nothingSticks, "a dozer has given up its slot")
	w.promise(!w.wakeAt.IsZero() && !w.wakeAt.After(r.SuspendAt), nothingSticks, "no timer ends the doze")
	w.promise(len(r.Stops)+len(r.Owed) == 0 && !r.Wake, answered, "a dozer has something to do")
	for _, s := range w.sent {
		w.promise(s.answered || slices.Contains(r.Unfinished, s.key), answered, "an event does not wake a dozer")
	}
	if w.missed {
		return
	}
	w.promise(runner != nil && runner.pod == r.Pod, nothingSticks, "the session dozes on without its pod")
	w.promise(w.shrunk == r.Pod, asleepIsFree, "a dozer keeps its requests")
	if runner != nil {
		w.promise(runner.frozen, asleepIsFree, "a dozer's processes run")
		for _, key := range r.Unfinished {
			w.promise(!w.fates[key].cancelled, cancelsHold, "cancelled work stays frozen")
			w.promise(w.ledger[key].Type == events.TypeExec || w.ledger[key].Type == events.TypeProcessInput, answered, "work that has ended has no result")
		}
	}
}
