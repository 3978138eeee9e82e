package session

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

func init() {
	// These are defaults. With -rapid.seed=0 each run takes another seed.
	for name, value := range map[string]string{"seed": "1", "checks": "100", "steps": "200", "nofailfile": "true"} {
		if err := flag.Set("rapid."+name, value); err != nil {
			panic(err)
		}
	}
}

// TestSimulation makes random moves in a model of the world, which holds [Step] to the promises.
// After each move, one copy of the world must recover from all its faults, and another must close.
// A failure is shrunk and shown in the words of the transcripts.
func TestSimulation(t *testing.T) {
	steps, planned := 0, map[string]bool{}
	rapid.Check(t, func(t *rapid.T) {
		w := &world{now: epoch, cluster: cluster{boxes: map[uint64]box{}}, ephemeral: rapid.IntRange(0, 4).Draw(t, "ephemeral") == 4}
		t.Repeat(map[string]func(*rapid.T){"move": func(t *rapid.T) {
			// Small numbers are drawn most often, and the multiplier spreads them over the moves.
			n := int(rapid.Uint16().Draw(t, "move")) * 7919
			if move := moves[n%len(moves)]; move.make(w, n/len(moves)) && move.note != "" {
				w.note(move.note)
			}
			steps++
			if task := w.state.Task; task != nil {
				planned[string(w.state.Phase)+" "+string(task.Kind)] = true
			}
			for _, check := range []func(*world){(*world).checkRecovery, (*world).checkClose} {
				future := w.clone()
				if future.broken == "" {
					check(future)
				}
				if future.broken != "" {
					t.Fatalf("%s\n%s", future.broken, transcript(slices.Concat(w.trace, future.trace[:min(len(future.trace), 60)])))
				}
			}
		}})
	})
	t.Logf("%d steps", steps)

	// A model that never got anywhere would break no promise.
	for _, visit := range []string{
		"loading Triage", "queued Queue", "starting Start", "starting Triage", "awake Serve", "awake Observe",
		"suspending Suspend", "suspending Triage", "asleep Triage", "asleep Observe", "asleep Update", "asleep Alarm",
		"failed Triage", "failed Release", "closing Delete", "closed Triage",
	} {
		require.Contains(t, planned, visit, "the simulation no longer gets there")
	}
}

// move is something that can happen. make reports whether it did; n picks among its variants.
type move struct {
	note string
	make func(w *world, n int) bool
}

func pick[T any](n int, choices ...T) T { return choices[n%len(choices)] }

func always(do func(w *world, n int)) func(*world, int) bool {
	return func(w *world, n int) bool { do(w, n); return true }
}

// drift changes the sandbox behind Lullwake's back.
func (w *world) drift(n int) {
	d := pick(n, drifts...)
	if w.edit(w.record.incarnation, d.change) {
		w.note(d.note)
	}
}

var drifts = []struct {
	note   string
	change func(*box)
}{
	{"the sandbox is resumed from outside", (*box).resume},
	{"the sandbox is suspended from outside", (*box).suspend},
	{"the pod dies", (*box).losePod},
	{"the sandbox is resumed from outside", (*box).resume},
	{"the sandbox is suspended from outside", (*box).suspend},
	{"the sandbox is deleted from outside", (*box).remove},
	{"the volume is replaced", func(b *box) { b.losePod(); b.storage += "'" }},
}

// overtake has the cluster move on, and the watcher say so, just before a task's result arrives.
func (w *world) overtake(n int) {
	for range 20 {
		if a := w.awaited(); a != nil && a.result != nil || !w.progress() {
			break
		}
	}
	for range n % 3 {
		w.reconcile()
	}
	if w.drift(n / 3); n%2 == 0 {
		w.reconcile()
	}
	for len(w.unreported) > 0 {
		w.report()
	}
}

var moves = slices.Concat(
	slices.Repeat([]move{{"", always(func(w *world, n int) {
		for range 1 + n%12 {
			w.progress()
		}
	})}}, 14),
	slices.Repeat([]move{{"", always(func(w *world, n int) {
		kind := pick(n, command, opening, command, suspend, command, opening, alarmCall, command, suspendNow,
			opening, command, suspend, alarmCall, opening, closure, closeNow, closeByControl)
		w.note(string(kind) + " is published")
		w.publish(kind)
	})}}, 4),
	[]move{
		{"", always(func(w *world, n int) {
			w.now = w.now.Add(pick(n, time.Second, fallbackRead, startTimeout, idleTimeout, alarmDelay, time.Hour))
		})},
		// Any one part may run ahead of the others.
		{"", func(w *world, _ int) bool { return w.reconcile() }},
		{"", func(w *world, _ int) bool { return w.finishCommand() }},
		{"", func(w *world, n int) bool { return len(w.attempts) > 0 && w.work(&w.attempts[n%len(w.attempts)]) }},
		{"", always(func(w *world, n int) {
			if len(w.unrung) > 0 {
				w.ring(n % len(w.unrung))
			} else if len(w.bells) > 0 {
				w.signalWithStart(pick(n, w.bells...))
			}
		})},
		{"", always(func(w *world, _ int) {
			for len(w.unreported) > 0 {
				w.report()
			}
		})},
		{"an old report arrives", func(w *world, n int) bool {
			if len(w.reports) > 0 {
				w.signal(Observed(w.reports[len(w.reports)-1-n%min(len(w.reports), 12)]))
			}
			return len(w.reports) > 0
		}},
		{"", always(func(w *world, n int) {
			if w.nudge != nil && n%2 == 0 {
				w.answerNudge()
			} else if w.nudge != nil {
				w.nudge = nil
				w.signal(Nudged{})
			}
		})},
		{"the task times out", func(w *world, n int) bool {
			a := w.awaited()
			if a != nil {
				w.giveUp(a, n%2 == 0)
			}
			return a != nil
		}},
		{"", always(func(w *world, n int) {
			switch n % 8 {
			case 0:
				w.note("the workflow is cancelled")
				w.cancelled = true
				w.signal(Cancelled{})
			case 1, 2, 3:
				w.note("the workflow is terminated")
				w.terminate()
			default:
				w.long = w.running
			}
		})},
		{"", always(func(w *world, n int) {
			switch pick(n, "api", "runner", "controller", "watcher", "quota", "template", "pool") {
			case "api":
				w.apiFault = pick(n, FaultUnavailable, FaultRefused)
			case "runner":
				w.runnerFault = pick(n, FaultUnavailable, FaultRefused)
			case "controller":
				w.stalled = true
			case "watcher":
				w.watcherDown = true
			case "quota":
				w.quotaFull = true
			case "template":
				w.badTemplate = true
			case "pool":
				w.badPool = true
			}
		})},
		{"", always(func(w *world, _ int) {
			w.apiFault, w.runnerFault = "", ""
			w.stalled, w.watcherDown, w.quotaFull, w.badTemplate, w.badPool = false, false, false, false, false
		})},
		{"", always((*world).drift)},
		{"", always((*world).overtake)},
		{"", always(func(w *world, n int) { w.overtake(n); w.overtake(n / 5); w.overtake(n / 11) })},
	},
)

type remark string

func (r remark) String() string { return "# " + string(r) }

func (w *world) note(text string) { w.trace = append(w.trace, remark(text)) }

type stepTaken struct {
	at      time.Time
	inputs  []Input
	phase   Phase
	effects Effects
}

func (s stepTaken) String() string {
	var lines []string
	for _, in := range s.inputs {
		lines = append(lines, line(in))
	}
	if len(lines) == 0 {
		lines = []string{"tick"}
	}
	return fmt.Sprintf("%s\n  %s: %s (at %s)", strings.Join(lines, "\n"), s.phase, describe(s.effects, s.at), s.at.Sub(epoch))
}

func transcript(trace []fmt.Stringer) string {
	var text strings.Builder
	for _, entry := range trace {
		fmt.Fprintln(&text, entry)
	}
	return text.String()
}

// line is an input as a transcript has it.
func line(in Input) string {
	status := func(s sandbox.Status) string {
		return fmt.Sprintf(" sandbox=%s uid=%s gen=%d pod=%s storage=%s", s.Phase, s.UID, s.Generation, s.PodUID, s.Storage)
	}
	var text string
	switch in := in.(type) {
	case Doorbell:
		text = fmt.Sprintf("ring first=%d floor=%d", in.First, in.Floor)
	case Observed:
		text = "observe" + status(sandbox.Status(in))
	case Cancelled:
		text = "cancel"
	case Yield:
		text = "yield"
	case Nudged:
		text = "nudged idleIn=" + in.IdleIn.String()
	case TaskFailed:
		text = "fail fault=" + string(in.Fault)
	case TaskDone:
		text = fmt.Sprintf("done want=%s reason=%s state=%s", in.Want, in.Cause.Reason, in.Facts.State) + status(in.Sandbox)
		if in.Drained {
			text += " drained"
		}
	}
	return strings.Join(slices.DeleteFunc(strings.Fields(text), func(word string) bool {
		return strings.HasSuffix(word, "=") || strings.HasSuffix(word, "=0")
	}), " ")
}
