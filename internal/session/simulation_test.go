package session_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const (
	idleTimeout  = 5 * time.Minute
	startTimeout = time.Minute
)

func init() {
	// These are defaults. With -rapid.seed=0 each run takes another seed.
	for name, value := range map[string]string{"seed": "1", "checks": "70", "steps": "100", "nofailfile": "true"} {
		if err := flag.Set("rapid."+name, value); err != nil {
			panic(err)
		}
	}
}

// TestSimulation makes random moves in the world, which holds the core to the promises. After each
// move, one copy of the world must recover from all its faults, and another must close. A failure
// is shrunk and shown in the words of the transcripts.
func TestSimulation(t *testing.T) {
	t.Parallel()
	steps, told := 0, map[string]bool{}
	rapid.Check(t, func(t *rapid.T) {
		variant := pick(rapid.IntRange(0, 6).Draw(t, "profile"), "", "", "", "", "ephemeral: true", "concurrent: true", "reopen: true")
		dozeFor := pick(rapid.IntRange(0, 2).Draw(t, "doze"), "0s", "1m", "30m")
		spares := pick(rapid.IntRange(0, 3).Draw(t, "spares"), 0, 0, 1, 3)
		sleep := pick(rapid.IntRange(0, 2).Draw(t, "sleep"), "volume", "snapshot", "snapshot")
		if variant == "ephemeral: true" {
			sleep = "volume"
		}
		w := newWorld(parseCatalog(t, fmt.Sprintf(
			`profiles: {default: {sleep: %s, idleTimeout: %s, dozeFor: %s, spares: %d, startTimeout: %s, harness: {kind: command, command: cat}, types: {org.example.noise: activity}, %s}}`,
			sleep, idleTimeout, dozeFor, spares, startTimeout, variant)))
		var story []note
		tell := func(n note) { story = append(story, n) }
		w.tick, w.tell = time.Millisecond, tell
		// A small cap has the logs trimmed often.
		w.input.maxQueued = pick(rapid.IntRange(0, 1).Draw(t, "cap"), 0, 30)
		check := func(w *world) {
			if w.violation != "" {
				var text strings.Builder
				for _, n := range story[:min(len(story), 2000)] {
					fmt.Fprintln(&text, n)
				}
				t.Fatalf("broken promise: %s\n%s", w.violation, &text)
			}
		}

		// Each run leaves out some of the moves, or no session would live to see the rest.
		allowed := slices.Clone(everyday)
		if spares > 0 {
			allowed = append(allowed, keeping...)
		}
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
			check(w)
			for _, end := range []func(*world){(*world).checkRecovery, (*world).checkClose} {
				future := w.afterCrash()
				if end(future); future.violation != "" {
					// Only now is it worth the telling.
					future = w.afterCrash()
					future.tell, story = tell, append(story, note{format: "# every worker dies"})
					end(future)
					check(future)
				}
			}
		}})
		w.checkClose()
		check(w)
		for _, n := range story {
			if n.kind != written {
				told[n.String()] = true
			}
		}
	})
	t.Logf("%d steps", steps)

	// A world that never got anywhere would break no promise.
	all := strings.Join(slices.Collect(maps.Keys(told)), "\n")
	for _, visit := range []string{
		"loading: Triage", "queued: Queue", "starting: Start", "starting: Triage", "awake: Serve", "awake: Observe",
		"suspending: Suspend", "suspending: Triage", "asleep: Triage", "asleep: Observe", "asleep: Update", "asleep: Alarm",
		"dozing: Triage", "dozing: Shrink", "dozing: Observe", "dozing: Alarm", "the Triage says that it serves", "requests restored",
		"suspending: Stow", "cluster: shed", "sleeps on its volume", "cannot be marked", "does without its spare", "goes: it is",
		"fill", "roll back to", "rolled_back", "snapshot e", "failed: Triage", "failed: Release", "closing: Delete", "closed: Triage",
		" is read", "failed, signal", "the command has ended",
		"id_reused", "expired", "cancelled before it started", "cancelled on request", "goes off", "sandbox_died", errConflict.Error(),
	} {
		require.True(t, strings.Contains(all, visit), "the simulation no longer gets to %q", visit)
	}
}
