package lifecycle

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

func init() {
	// These are defaults. With -rapid.seed=0 each run takes another seed.
	for name, value := range map[string]string{"seed": "1", "checks": "200", "steps": "100", "nofailfile": "true"} {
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
		// Each run leaves out some of the moves, or no session would live to see the rest.
		allowed := slices.Clone(everyday)
		for _, move := range mishaps {
			if rapid.Bool().Draw(t, "allowed") {
				allowed = append(allowed, move)
			}
		}
		t.Repeat(map[string]func(*rapid.T){"move": func(t *rapid.T) {
			// Small numbers are drawn most often, so the draw only seeds an even choice.
			random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "move"), 0))
			pick(random.Int(), allowed...)(w, random.Int())
			steps++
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
		for _, entry := range w.trace {
			if step, ok := entry.(stepTaken); ok && step.effects.Task != nil {
				planned[string(step.phase)+" "+string(step.effects.Task.Kind)] = true
			}
		}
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

type remark string

func (r remark) String() string { return "# " + string(r) }

func (w *world) note(text string) { w.trace = append(w.trace, remark(text)) }

type stepTaken struct {
	at      time.Time
	inputs  []signals.Input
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
func line(in signals.Input) string {
	status := func(s sandbox.Status) string {
		return fmt.Sprintf(" sandbox=%s uid=%s gen=%d pod=%s storage=%s", s.Phase, s.UID, s.Generation, s.PodUID, s.Storage)
	}
	var text string
	switch in := in.(type) {
	case signals.Doorbell:
		text = fmt.Sprintf("ring first=%d floor=%d", in.First, in.Floor)
	case signals.Observed:
		text = "observe" + status(sandbox.Status(in))
	case signals.Cancelled:
		text = "cancel"
	case signals.Yield:
		text = "yield"
	case signals.Nudged:
		text = "nudged idleIn=" + in.IdleIn.String()
	case signals.TaskFailed:
		text = "fail fault=" + string(in.Fault)
	case signals.TaskDone:
		text = fmt.Sprintf("done want=%s reason=%s state=%s", in.Want, in.Why.Reason, in.Facts.State) + status(in.Sandbox)
		if in.Drained {
			text += " drained"
		}
	}
	return strings.Join(slices.DeleteFunc(strings.Fields(text), func(word string) bool {
		return strings.HasSuffix(word, "=") || strings.HasSuffix(word, "=0")
	}), " ")
}
