package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A sabotage is a change to one file that breaks a promise. It is laid over the source for one
// build, so the product has no switch for it.
type sabotage struct {
	file, from, to string
	// shows is the kind of violation that the checker must then find.
	shows string
}

const runnerFolder = "services/runner/"

var sabotages = map[string]sabotage{
	// Hand-over forgets what the ledger knows.
	"once": {
		"internal/session/inbox/take.go",
		"case !entry.Exists(), entry.Rejected() && !c.own():",
		"case true:",
		ranTwice,
	},
	// An event that joins a queue of three changes places with the one before it.
	"order": {
		"internal/session/inbox/queue.go",
		"q.turns = append(q.turns, it)",
		"if q.turns = append(q.turns, it); len(q.turns) == 4 { q.turns[2], q.turns[3] = q.turns[3], q.turns[2] }",
		outOfOrder,
	},
	// Deleting a session's sandbox only says that it is gone.
	"cleanup": {
		"pkg/sandbox/kube/kube.go",
		"Delete(ctx context.Context, ref sandbox.Ref) (sandbox.Status, error) {",
		"Delete(ctx context.Context, ref sandbox.Ref) (sandbox.Status, error) { if !ref.IsSpare() { return sandbox.Status{Ref: ref, Phase: sandbox.PhaseAbsent}, nil };",
		leaked,
	},
	// Deleting a spare only says that it is gone.
	"spare": {
		"pkg/sandbox/kube/kube.go",
		"Delete(ctx context.Context, ref sandbox.Ref) (sandbox.Status, error) {",
		"Delete(ctx context.Context, ref sandbox.Ref) (sandbox.Status, error) { if ref.IsSpare() { return sandbox.Status{Ref: ref, Phase: sandbox.PhaseAbsent}, nil };",
		spareLeaked,
	},
	// The collector deletes a pack of which a snapshot cites only a part.
	"collect": {
		"internal/vault/keep/sweep.go",
		"if !cited {",
		"if !cited || use.Chunks.Len() < copies[0].Count {",
		unreadable,
	},
	// A session sleeps as the snapshot of its last sleep.
	"stow": {
		"internal/session/record/stow.go",
		"func (e *Editor) Stow(now time.Time, id string, added int64) {",
		`func (e *Editor) Stow(now time.Time, id string, added int64) { if e.Base != "" { id = e.Base }`,
		workspaceLost,
	},
	// A thaw passes over the processes that commands have left behind.
	"thaw": {
		runnerFolder + "internal/process/freeze.go",
		"alive && i.id == id {",
		"alive && i.id == id && (i.parent != self || i.session == id.pid) {",
		leftFrozen,
	},
	// Input that is sent again is written again.
	"input-twice": {
		"internal/session/inbox/take.go",
		"func (in *Inbox) repeat(c *candidate) (seen bool) {",
		"func (in *Inbox) repeat(c *candidate) (seen bool) { if c.track.steers == events.TypeProcessInput && c.entry.Result != nil && in.runner.job(c.track.target) != nil { c.entry.Result = nil; return false }",
		inputDoubled,
	},
	// Some input reaches the runner empty.
	"input-lost": {
		"services/worker/internal/serve/steer.go",
		"Data: request.Bytes(),",
		"Data: func(b []byte) []byte { if len(b) > 1 && b[len(b)-2] == '7' { return nil }; return b }(request.Bytes()),",
		inputLost,
	},
	// A spare that is taken stays on offer. See accomplices.
	"spare-twice": {"internal/session/spares/stock.go", "s.Spares[i].leave(Taken, now.Add(order.Interval))", "", givenTwice},
	// A doze kills the processes that commands have left behind.
	"doze": {
		runnerFolder + "internal/process/freeze.go",
		"orphans = append(orphans, i.id)",
		"_ = syscall.Kill(i.id.pid, syscall.SIGKILL); orphans = append(orphans, i.id)",
		lostByDoze,
	},
}

// accomplices remove the other guards that would keep a sabotage from doing harm.
var accomplices = map[string][]sabotage{
	"spare-twice": {
		{file: "services/worker/internal/provision/spare.go", from: "marked <- assigner.Assign(call, spec)", to: "_, _, _ = assigner, call, spec; marked <- nil"},
		{file: "services/worker/internal/provision/bind.go", from: `fmt.Sprintf("%s/%d", s.hold.Address, s.hold.Incarnation)`, to: `"anyone"`},
	},
}

// Sabotages lists the values of [Config.Sabotages].
func Sabotages() []string { return slices.Sorted(maps.Keys(sabotages)) }

// overlay writes the changed files into dir, and returns the path of go build's -overlay file.
func overlay(root, dir string, planted ...sabotage) (string, error) {
	replaced := map[string]string{}
	for i, s := range planted {
		original, changed := filepath.Join(root, s.file), filepath.Join(dir, fmt.Sprintf("sabotaged-%d.go.txt", i))
		source, err := os.ReadFile(cmp.Or(replaced[original], original))
		if err != nil {
			return "", err
		}
		if n := strings.Count(string(source), s.from); n != 1 {
			return "", fmt.Errorf("the sabotage no longer applies: %s has %q %d times, not once", s.file, s.from, n)
		}
		if err := os.WriteFile(changed, []byte(strings.Replace(string(source), s.from, s.to, 1)), 0o644); err != nil {
			return "", err
		}
		replaced[original] = changed
	}
	text, _ := json.Marshal(map[string]map[string]string{"Replace": replaced}) // Strings always encode.
	path := filepath.Join(dir, "overlay.json")
	return path, os.WriteFile(path, text, 0o644)
}

// sabotagedRunner returns the runner that build makes, or nothing if the shipped one will do.
func sabotagedRunner(config Config, bin string) string {
	if slices.ContainsFunc(config.Sabotages, func(name string) bool { return strings.HasPrefix(sabotages[name].file, runnerFolder) }) {
		return filepath.Join(bin, "lullwake-runner")
	}
	return ""
}

// build returns the folder of the programs. As for the tests, $LULLWAKE_TEST_BIN may name one.
func build(ctx context.Context, config Config) (string, error) {
	sound := os.Getenv("LULLWAKE_TEST_BIN")
	if sound == "" {
		// The runs share it, so that each need not link them again.
		sound = filepath.Join(config.Root, "build", "chaos-bin")
		err := goBuild(ctx, config, sound, "./cmd/lullwake-ingest", "./cmd/lullwake-worker", "./cmd/lullwake-watcher", "github.com/nats-io/nats-server/v2")
		if err != nil {
			return "", err
		}
	}
	if len(config.Sabotages) == 0 {
		return sound, nil
	}
	var planted []sabotage
	for _, name := range config.Sabotages {
		planted = append(append(planted, sabotages[name]), accomplices[name]...)
	}
	path, err := overlay(config.Root, config.Dir, planted...)
	if err != nil {
		return "", err
	}
	bin, args := filepath.Join(config.Dir, "bin"), []string{"-overlay", path, "./cmd/lullwake-worker"}
	if sabotagedRunner(config, bin) != "" {
		args = append(args, "./cmd/lullwake-runner")
	}
	err = goBuild(ctx, config, bin, args...)
	for _, name := range []string{"lullwake-ingest", "lullwake-watcher", "nats-server"} {
		err = cmp.Or(err, os.Symlink(filepath.Join(sound, name), filepath.Join(bin, name)))
	}
	return bin, err
}

func goBuild(ctx context.Context, config Config, bin string, args ...string) error {
	cmd := exec.CommandContext(ctx, "go", append([]string{"build", "-ldflags=-w", "-o", bin + "/"}, args...)...)
	cmd.Dir = config.Root
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build the services: %w\n%s", err, output)
	}
	return nil
}
