package session_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
)

// move is something that can happen in the world. n picks among its variants.
type move func(w *world, n int)

func pick[T any](n int, choices ...T) T { return choices[n%len(choices)] }

var anObject = `"object":{"name":"o","size":1,"sha256":"` + strings.Repeat("0", 64) + `"}`

// The events of a run. Each is a type and what follows it in a transcript's send.
var (
	commands = []string{`exec {"command":"true"}`, `exec {"command":"make"}`}
	openings = []string{`session.open {"maxLifetime":"LIFETIME","labels":{"by":"ID"}}`}
	oddWork  = []string{
		`exec {"command":"serve","background":true}`, `exec {"command":"serve","background":true,"keepAwake":false}`,
		`exec {"command":"true"} expirytime=SOON`, `exec {"command":"make"} expirytime=SOON`, `exec {"comand":"true"}`,
		`file.write {"path":"f",` + anObject + `}`, `file.read {"path":"f"}`,
		`prompt {}`, `org.example.noise {}`, `session.wake {}`, `session.open {"maxAsleep":"2h","env":{"A":"ID"}}`,
	}
	alarms   = []string{`session.wake {"after":"20m","event":{"type":"dev.lullwake.prompt"}}`, `session.wake {"after":"3s"}`}
	suspends = []string{`session.suspend {}`, `session.suspend {"force":true}`}
	dozes    = []string{
		`session.suspend {"depth":"doze"}`, `session.suspend {"depth":"doze","force":true}`, `session.suspend {"depth":"doze","force":true} control`,
		`session.open {"dozeFor":"0s"}`, `session.open {"dozeFor":"3m"}`, `session.open {"dozeFor":"1h"}`,
	}
	pauses = []string{
		`session.open {"deadline":{"after":"2m","then":"doze"}}`, `session.open {"deadline":{"after":"30m","then":"suspend"},"autoResume":true}`,
		`session.open {"deadline":{"after":"40m","then":"close"}}`, `session.open {"deadline":{"after":"1h","extend":true}}`,
		`session.suspend {"pause":true}`, `session.suspend {"pause":true,"depth":"doze","force":true}`, `session.wake {"resume":true}`,
	}
	closes = []string{`session.close {}`, `session.close {"force":true}`, `session.close {"force":true} control`}
)

// everyday moves are in every run.
var everyday = []move{
	goOn, goOn, goOn, goOn, goOn, goOn, goOn, goOn,
	func(w *world, _ int) {
		for i := 0; i < 500 && w.progress(); i++ {
		}
	},
	sending(commands), sending(commands), sending(openings),
	func(w *world, n int) {
		pause := pick(n, time.Second, fallbackRead, startTimeout, idleTimeout, 20*time.Minute, time.Hour)
		w.note(planned, "# %s pass", pause)
		w.now = w.now.Add(pause)
	},
	// Any one part may run ahead of the others.
	func(w *world, _ int) { w.reconcile() },
	func(w *world, _ int) { w.finishWork() },
	func(w *world, _ int) { w.reportAll() },
	func(w *world, _ int) {
		w.apiFault, w.runnerFault, w.deaf, w.openFull, w.storageFull = "", "", false, false, false
		w.stalled, w.watcherDown, w.awakeFull, w.badTemplate, w.badPool = false, false, false, false, false
		w.nodeFull, w.noFreezer, w.storeDown = false, false, false
	},
}

var mishaps = []move{
	sending(suspends), sending(alarms), sending(slices.Concat(closes, closes, purges)), sending(oddWork), sendAgain, reuseID, cancelOne,
	func(w *world, n int) {
		sending(pick(n, commands, oddWork, alarms))(w, n/7)
		goOn(w, n/97)
		cancelOne(w, n/9973*4)
	},
	func(w *world, n int) {
		sending(oddWork[2:4])(w, n)
		w.note(planned, "# 5s pass")
		w.now = w.now.Add(5 * time.Second)
	},
	steerOne, steerOne, sending(besideWork),
	sending(dozes), sending(pauses), dozeAtWork, useSnapshots, useSnapshots, disturbStow,
	func(w *world, _ int) { w.evictDozer() },
	func(w *world, n int) { *pick(n, &w.nodeFull, &w.nodeFull, &w.noFreezer) = true },
	ringOutOfOrder, ringAgain, reportAgain, timeOut, drift, overtake, goOnSuperseded, disturbRunner,
	func(w *world, n int) { goOn(w, n); timeOut(w, n/97); goOn(w, n/997); goOnSuperseded(w, n/9973) },
	func(w *world, n int) { overtake(w, n); overtake(w, n/97); overtake(w, n/9973) },
	func(w *world, _ int) { w.loseNudge() },
	func(w *world, _ int) { w.long = w.running },
	func(w *world, _ int) { w.note(planned, "# the workflow is terminated"); w.terminate() },
	func(w *world, _ int) { w.cancelled = true; w.signal(signals.Cancelled{}) },
	func(w *world, n int) { w.apiFault = pick(n, signals.FaultUnavailable, signals.FaultRefused) },
	func(w *world, n int) { w.runnerFault = pick(n, signals.FaultUnavailable, signals.FaultRefused) },
	func(w *world, n int) {
		*pick(n, &w.stalled, &w.watcherDown, &w.awakeFull, &w.badTemplate, &w.badPool, &w.deaf, &w.openFull, &w.storageFull) = true
	},
	// The copies of the world recover without its tasks, so now and then it has to with them.
	func(w *world, _ int) { w.checkRecovery() },
}

func goOn(w *world, n int) {
	w.bias = n / 60 % 6
	for range 1 + n%60 {
		w.progress()
	}
}

func sending(choices []string) move {
	return func(w *world, n int) { w.sendNew("e"+strconv.Itoa(len(w.sent)), pick(n, choices...)) }
}

func (w *world) sendNew(id, text string) {
	lifetime := 3 * time.Hour
	if w.record.Open {
		lifetime += w.now.Sub(w.record.OpenedAt).Truncate(time.Second)
	}
	text = strings.NewReplacer("LIFETIME", lifetime.String(), "SOON", w.now.Add(3*time.Second).Format(time.RFC3339), "ID", id).Replace(text)
	w.note(planned, "send %s %s", id, text)
	w.send(id + " " + text)
}

// recent returns one of the last messages, or nil.
func (w *world) recent(n int) *message {
	if len(w.sent) == 0 {
		return nil
	}
	return w.sent[max(0, len(w.sent)-1-n%4)].message
}

func sendAgain(w *world, n int) {
	if m := w.recent(n); m != nil {
		w.note(planned, "# %s is sent again", m.Cause.ID)
		w.publish(m.log == w.control.id, *m)
	}
}

func reuseID(w *world, n int) {
	if m := w.recent(n); m != nil {
		w.sendNew(m.Cause.ID, pick(n/4, slices.Concat(commands, alarms, suspends)...))
	}
}

func cancelOne(w *world, n int) {
	if m := w.recent(n); m != nil {
		cancel := fmt.Sprintf(`cancel {"id":%q,"source":%q}`, m.Cause.ID, m.Cause.Source)
		sending([]string{cancel, cancel + " control"})(w, n/4)
	}
}

// goOnSuperseded is a task that has been given up on, and does not know it.
func goOnSuperseded(w *world, n int) {
	w.attempts = slices.DeleteFunc(w.attempts, func(a *attempt) bool { return a.abandoned && a.result != nil })
	if len(w.attempts) > 0 {
		a := pick(n, w.attempts...)
		w.note(planned, "# a %s task runs ahead (given up on: %t)", a.Kind, a.abandoned)
		for i := n / 7 % 20; i >= 0 && a.work(); i-- {
		}
		w.note(planned, "# and stalls")
	}
}

// setToWork sends one of some events, and lets all happen that takes no time.
func (w *world) setToWork(n int, choices []string) {
	sending(choices)(w, n)
	for i := 0; i < 200 && w.proceed(); i++ {
	}
}

func disturbRunner(w *world, n int) {
	if n/12%2 == 0 {
		w.setToWork(n/24, commands)
	}
	if r := w.runner(); r != nil {
		r.outdated, w.newerRunner = n/3%2 == 0, n/6%2 == 0
		name := pick(n, "break-stream", "restart-runner", "stop-worker")
		if a := w.awaited(); name != "stop-worker" || a != nil && a.attached && len(a.effects) == 0 && a.inbox.Done() == nil {
			w.note(planned, "%s", name)
			w.do(name, "")
		}
	}
}

func ringOutOfOrder(w *world, n int) {
	sending(commands)(w, n)
	// The queue may have had no room for them.
	if sending(commands)(w, n); len(w.unrung) > 0 {
		w.ring(len(w.unrung) - 1)
	}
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
		w.note(planned, "# the task times out (dead: %t)", n%2 == 0)
		w.giveUp(a, n%2 == 0)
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
	if w.edit(w.record.Incarnation, d.change) {
		w.note(planned, "# %s", d.note)
		w.resumed = w.resumed || d.note == drifts[0].note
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
	for range 100 {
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
