package session_test

import (
	"cmp"
	"maps"
	"slices"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// This file is services/worker/stow.go, and what the world requires of sleeping as a snapshot.

// stowKey lets a transcript end the snapshot as it ends a transfer.
var stowKey = record.WorkKey(producer, "stow")

func (a *attempt) stow() bool {
	switch {
	case a.noStore:
		return a.endStow("there is no store")
	case a.apiFault != "":
		return a.fail(sandboxError(a.apiFault))
	}
	a.Sandbox = a.status(a.editor.Incarnation)
	a.Sandbox.KeepsMore = a.secondVolume
	if take, obstacle := a.editor.WeighStow(a.Sandbox); !take {
		return a.endStow(obstacle)
	}
	return a.then((*attempt).takeLeave)
}

func (a *attempt) makesWay() bool {
	if a.MayYield && len(a.input.after(a.editor.Input.Sequence))+len(a.control.after(a.editor.Control.Sequence)) > 0 {
		a.done.Want = signals.WantCheck
	}
	return a.done.Want != ""
}

func (a *attempt) takeLeave() bool {
	r := a.runnerOf(a.editor.Incarnation)
	switch {
	case a.makesWay():
		return a.endStow("")
	case a.runnerFault != "":
		return a.fail(sandboxError(a.runnerFault))
	case r == nil || r.pod != a.Sandbox.PodUID || r.fence > a.Fence:
		return a.fail(errStream)
	}
	r.fence, r.stream, r.quiesced = a.Fence, a.Fence, len(r.running)+len(r.outbox) == 0
	if obstacle := a.editor.JournalObstacle(r.journal, r.quiesced); obstacle != "" {
		return a.endStow(obstacle)
	}
	a.note(seen, "stow")
	a.transfers = []transfer{{key: stowKey}}
	return a.then((*attempt).takeLast)
}

func (a *attempt) takeLast() bool {
	r, outcome := a.stream(), a.transfers[0].outcome
	switch {
	case r == nil:
		return a.fail(errStream)
	case a.makesWay():
		return a.endStow("")
	case outcome == nil:
		return false
	case a.storeDown || outcome.Outcome != events.OutcomeOK:
		return a.endStow("its snapshot failed")
	}
	id := a.editor.SleepID()
	a.note(written, "snapshot to sleep as:%s", cmp.Or(r.files, " no files"))
	a.sleeps[id], a.transfers = slept{r.files, a.Fence}, nil
	return a.then(func(a *attempt) bool {
		a.editor.Stow(a.now, id, stowBytes)
		return a.endStow("")
	})
}

func (a *attempt) endStow(obstacle string) bool {
	a.done.Why.Message, a.transfers = obstacle, nil
	a.editor.EndStow()
	return a.then(func(a *attempt) bool {
		a.discardOutgrown(a.editor.Record)
		return a.finish()
	})
}

// slept is a snapshot that the session has been taken as, to sleep.
type slept struct {
	files string
	fence uint64
}

// discardOutgrown is also the reaper, which may come at any moment.
func (w *world) discardOutgrown(r *record.Record) {
	for _, id := range slices.Sorted(maps.Keys(w.sleeps)) {
		if r.Outgrew(id, w.sleeps[id].fence) {
			w.note(written, "snapshot: discarded")
			delete(w.sleeps, id)
		}
	}
}

// checkStow looks at a record that is about to disown its workspace.
func (a *attempt) checkStow(next *record.Record) {
	s, committed := a.sleeps[next.Seed]
	a.promise(committed && s.files == a.files, workspaceSurvives, "the session gives up its volume for less than it holds")
	r := a.runners[next.Incarnation]
	a.promise(len(next.Unfinished) == 0 && (r.journal != a.record.Journal || len(r.running)+len(r.outbox) == 0), answered,
		"a journal goes with work or events in it")
}

// checkShed looks at a sandbox that a suspend is about to delete.
func (w *world) checkShed() {
	_, stored := w.sleeps[w.record.Seed]
	w.promise(w.record.Workspace == "" && stored == w.record.Stowed, workspaceSurvives, "the only copy of the workspace is deleted")
}

// checkSleeps looks at a session at rest, once the reaper has been by.
func (w *world) checkSleeps() {
	r := &w.record
	w.discardOutgrown(r)
	_, stored := w.sleeps[r.Seed]
	w.promise(!r.Open || stored == r.Stowed, workspaceSurvives, "the snapshot that the session sleeps as is gone")
	kept := len(w.sleeps)
	if _, cutOff := w.sleeps[r.Stowing]; cutOff && r.Open && !r.Change.State.TakesWork() {
		kept--
	}
	w.promise(kept == 0 || r.Open && kept == 1, nothingSticks, "a snapshot outlives the sleep that it was for")
	if r.Open && r.Stowed && r.Change.State == events.StateSuspended {
		w.promise(w.current().Phase == sandbox.PhaseAbsent, asleepIsFree, "a session sleeps as a snapshot and has a sandbox")
	}
}

// disturbStow sends the session to sleep, and has something happen on the way.
func disturbStow(w *world, n int) {
	w.setToWork(n, commands[:1])
	w.settleBriefly()
	w.setToWork(n, suspends)
	w.secondVolume = n/2%7 == 0
	goOn(w, n/14%20)
	switch n / 997 % 4 {
	case 0:
		timeOut(w, n/9973)
	case 1:
		sending(slices.Concat(commands, suspends, closes, openings))(w, n/9973)
	case 2:
		w.settleBriefly()
		w.setToWork(n/9973, slices.Concat(commands, snapshotWork[:2], openings))
	}
	w.discardOutgrown(&w.record)
}
