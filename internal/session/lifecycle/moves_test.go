package lifecycle

import (
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
)

// move is something that can happen in the world. n picks among its variants.
type move func(w *world, n int)

func pick[T any](n int, choices ...T) T { return choices[n%len(choices)] }

// everyday moves are in every run.
var everyday = []move{
	goOn, goOn, goOn, goOn, goOn, goOn, goOn, goOn,
	func(w *world, _ int) {
		for i := 0; i < 100 && w.progress(); i++ {
		}
	},
	publishing(command, opening), publishing(command, opening),
	func(w *world, n int) {
		w.now = w.now.Add(pick(n, time.Second, fallbackRead, startTimeout, idleTimeout, alarmDelay, time.Hour))
	},
	// Any one part may run ahead of the others.
	func(w *world, _ int) { w.reconcile() },
	func(w *world, _ int) { w.finishCommand() },
	func(w *world, _ int) { w.reportAll() },
	func(w *world, _ int) {
		w.apiFault, w.runnerFault = "", ""
		w.stalled, w.watcherDown, w.quotaFull, w.badTemplate, w.badPool = false, false, false, false, false
	},
}

var mishaps = []move{
	publishing(suspend, suspendNow), publishing(alarmCall), publishing(closure, closeNow, closeByControl),
	ringOutOfOrder, ringAgain, reportAgain, timeOut, loseNudge, drift, overtake,
	func(w *world, n int) { overtake(w, n); overtake(w, n/97); overtake(w, n/9973) },
	func(w *world, _ int) { w.long = w.running },
	func(w *world, _ int) { w.note("the workflow is terminated"); w.terminate() },
	func(w *world, _ int) { w.cancelled = true; w.signal(signals.Cancelled{}) },
	func(w *world, n int) { w.apiFault = pick(n, signals.FaultUnavailable, signals.FaultRefused) },
	func(w *world, n int) { w.runnerFault = pick(n, signals.FaultUnavailable, signals.FaultRefused) },
	func(w *world, n int) {
		*pick(n, &w.stalled, &w.watcherDown, &w.quotaFull, &w.badTemplate, &w.badPool) = true
	},
	func(w *world, n int) {
		// Even a task that has been given up on.
		if len(w.attempts) > 0 {
			w.work(&w.attempts[n%len(w.attempts)])
		}
	},
}

func goOn(w *world, n int) {
	for range 1 + n%12 {
		w.progress()
	}
}

func publishing(kinds ...eventKind) move {
	return func(w *world, n int) {
		kind := pick(n, kinds...)
		w.note(string(kind) + " is published")
		w.publish(kind)
	}
}

func ringOutOfOrder(w *world, n int) {
	publishing(command)(w, n)
	publishing(command)(w, n)
	w.ring(len(w.unrung) - 1)
}

func ringAgain(w *world, n int) {
	if len(w.bells) > 0 {
		w.signalWithStart(pick(n, w.bells...))
	}
}

// reportAgain is a second watcher that lags, and whose reports overtake each other.
func reportAgain(w *world, n int) {
	w.runUntilResult()
	for _, report := range slices.Backward(w.reports[max(0, len(w.reports)-1-n%20):]) {
		w.signal(signals.Observed(report))
	}
}

func timeOut(w *world, n int) {
	if a := w.awaited(); a != nil {
		w.note("the task times out")
		w.giveUp(a, n%2 == 0)
	}
}

func loseNudge(w *world, _ int) {
	if w.nudge != nil {
		w.nudge = nil
		w.signal(signals.Nudged{})
	}
}

var drifts = []struct {
	note   string
	change func(*box)
}{
	{"the sandbox is resumed from outside", (*box).resume},
	{"the sandbox is suspended from outside", (*box).suspend},
	{"the pod dies", (*box).losePod},
	{"the sandbox is deleted from outside", (*box).remove},
	{"the volume is replaced", func(b *box) { b.losePod(); b.storage += "'" }},
}

// drift changes the sandbox behind Lullwake's back, mostly in ways that it survives.
func drift(w *world, n int) {
	d := drifts[pick(n, 0, 0, 1, 1, 2, 3, 4)]
	if w.edit(w.record.incarnation, d.change) {
		w.note(d.note)
	}
}

// overtake has the cluster move on, and the watcher say so, just before a task's result arrives.
func overtake(w *world, n int) {
	w.runUntilResult()
	for range n % 3 {
		w.reconcile()
	}
	if drift(w, n); n%2 == 0 {
		w.reconcile()
	}
	w.reportAll()
}

// runUntilResult stops where a task has ended and the workflow has yet to hear of it.
func (w *world) runUntilResult() {
	for range 20 {
		if a := w.awaited(); a != nil && a.result != nil || !w.progress() {
			return
		}
	}
}

func (w *world) reportAll() {
	for len(w.unreported) > 0 {
		w.report()
	}
}
