package chaos

import (
	"flag"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

var plant = flag.Bool("plant", false, "run the simulation on each sabotaged build of the core")

const inbox, record = "internal/session/inbox/", "internal/session/record/"

const stock, takeSpare = "internal/session/spares/stock.go", "s.Spares[i].leave(Taken, now.Add(order.Interval))"

// coreSabotages are for the simulation, and each shows as a broken promise of that.
var coreSabotages = map[string]sabotage{
	// An event has an hour's grace after its expirytime.
	"judging": {
		inbox + "judge.go", "in.now.After(c.Expires)", "in.now.After(c.Expires.Add(time.Hour))",
		"judged: work is handed over after it expired",
	},
	// The queue does not wait for the runner.
	"ordering": {
		inbox + "runner.go", "holding >= r.lanes", "holding > r.lanes",
		"in order: work starts before the one ahead of it has ended",
	},
	// A duplicate of work that has ended is taken for new work.
	"duplicates": {
		inbox + "take.go", "switch entry := c.entry; {\n\tcase !entry.Exists(),", "switch entry := c.entry; {\n\tcase !entry.Exists(), entry.Journal != \"\" && entry.Result != nil && !c.own(),",
		"once: ",
	},
	// A cancel says ok and leaves the event in the queue.
	"cancels": {
		inbox + "cancel.go", "return in.cancelQueued(c, queued)", "return succeeded, true",
		"cancels hold: ",
	},
	// Input joins its line at the front.
	"input-order": {
		inbox + "beside.go", "for at > 0 && it.before(line[at-1]) {", "for at > 0 {",
		"input holds: input is written after later input",
	},
	// Input that is sent again, or read again after a crash, is written again.
	"input-twice": {
		inbox + "take.go", "func (in *Inbox) repeat(c *candidate) (seen bool) {\n",
		"func (in *Inbox) repeat(c *candidate) (seen bool) {\n\tif c.track.steers == events.TypeProcessInput && c.entry.Journal != \"\" && c.entry.Result != nil && in.runner.job(c.track.target) != nil {\n\t\treturn false\n\t}\n",
		"once: input is written twice",
	},
	// An alarm goes off up to an hour too soon.
	"alarms": {
		record + "alarms.go", "e.Reached(now, e.AlarmAt())", "e.Reached(now.Add(time.Hour), e.AlarmAt())",
		"alarms ring: an alarm goes off early",
	},
	// No attachment thaws a dozer.
	"dozing": {
		inbox + "attach.go", "KeepFrozen: in.parting != nil", "KeepFrozen: true",
		"never asleep at work: ",
	},
	// Reaching a state drops the stops that waited for it, and owes them nothing.
	"record": {
		record + "state.go", "e.Owed = append(e.Owed, Owed{Key: stop.Key, Result: result})", "_ = result",
		"answered: ",
	},
	// The reaper takes for outgrown a sleep's snapshot that the record is about to name.
	"stowing": {record + "stow.go", "r.Fence > fence && id != r.Stowing &&", "r.Fence >= fence &&", "the workspace survives: "},
	// A fork is put to use with an empty workspace.
	"forking": {inbox + "attach.go", `r.Seed != "" && !a.Used && !a.filled`, "false", "snapshots hold: "},
	// Work starts beside a snapshot or a rollback.
	"rolling-back": {inbox + "handover.go", ".Alone && r.unsettled()", ".Alone && false", "in order: "},
	// A sleeper's snapshot still counts as current once the session has woken.
	"stale-copy": {inbox + "attach.go", "in.doubtLikeness()", "", "snapshots hold: a snapshot lacks"},
	// A tally that is filed again after a crash is added again.
	"usage-twice": {"internal/session/usage/day.go", "d.Serial >= part.Serial", "d.Serial > part.Serial", "usage holds: "},
	// A command that a task had started when it was cut off is never counted.
	"usage-lost": {record + "usage.go", "!entry.Rejected() {", "entry.Result == nil {", "usage holds: "},
	// A snapshot counts each time that its result is seen.
	"usage-bytes": {record + "usage.go", "last.Sequence < entry.Cause.Sequence", "last.Sequence <= entry.Cause.Sequence", "usage holds: "},
	// A spare that is taken stays on offer.
	"spare-twice": {stock, takeSpare, "", "spares hold: a spare is given out twice"},
	// The stock forgets a spare at once, though its session may die before it has marked it.
	"spare-leak": {stock, takeSpare, "s.Spares = slices.Delete(s.Spares, i, i+1)", "nothing leaks, nothing sticks: a spare has leaked"},
}

const vaultPath, readable = "internal/vault/", "readable: "

// vaultSabotages are for the simulation of the vault.
var vaultSabotages = map[string]sabotage{
	// A collector takes the packs of a snapshot that is being written.
	"vault-pending": {vaultPath + "keep/sweep.go", `if state == Pending || state == ""`, `if state == ""`, readable},
	// A writer's base may be collected under it.
	"vault-base": {vaultPath + "keep/view.go", "held[r.Base] = true", "", readable},
	// A collector removes what it has retired, and does not look again for who needs it.
	"vault-retired": {vaultPath + "keep/view.go", "r.State == Retired && !held[r.ID]", "r.State == Retired && len(held) >= 0", readable},
	// A leaner copy of a pack has only what the last manifest cites.
	"vault-repack": {vaultPath + "keep/sweep.go", "all.Chunks.Join(use.Chunks)", "all.Chunks = use.Chunks", readable},
	// What the catalog does not know is taken for garbage.
	"vault-stray": {vaultPath + "keep/sweep.go", "f.Strays, roots[o.Name] = append(f.Strays, o), o", "f.Void = append(f.Void, o)", readable},
	// No pack is ever deleted.
	"vault-leak": {vaultPath + "keep/sweep.go", "return copies, false", "return nil, false", "nothing leaks: "},
}

// TestTheSimulationCatchesSabotage only checks that each still applies, unless it is given -plant.
func TestTheSimulationCatchesSabotage(t *testing.T) {
	catches(t, coreSabotages, "./internal/session", "-rapid.seed=1", "-rapid.checks=1000", "-rapid.shrinktime=0")
	catches(t, vaultSabotages, "./internal/vault", "-runs=2000")
}

func catches(t *testing.T, planted map[string]sabotage, simulationArgs ...string) {
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	for name, s := range planted {
		t.Run(name, func(t *testing.T) {
			path, err := overlay(root, t.TempDir(), s)
			require.NoError(t, err)
			if !*plant {
				return
			}
			args := append([]string{"test", "-vet=off", "-overlay", path, "-run", "^TestSimulation$"}, simulationArgs...)
			simulation := exec.CommandContext(t.Context(), "go", args...)
			simulation.Dir = root
			output, err := simulation.CombinedOutput()
			require.Error(t, err, "the simulation found nothing wrong")
			require.Contains(t, regexp.MustCompile(`broken promise: .*|build failed`).FindString(string(output)), "broken promise: "+s.shows)
		})
	}
}
