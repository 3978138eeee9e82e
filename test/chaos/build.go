package chaos

import (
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
		"q.items = append(q.items, it)",
		"if q.items = append(q.items, it); len(q.items) == 4 { q.items[2], q.items[3] = q.items[3], q.items[2] }",
		outOfOrder,
	},
	// Deleting a sandbox only says that it is gone.
	"cleanup": {
		"pkg/sandbox/kube/kube.go",
		"Delete(ctx context.Context, ref sandbox.Ref) (sandbox.Status, error) {",
		"Delete(ctx context.Context, ref sandbox.Ref) (sandbox.Status, error) { return sandbox.Status{Ref: ref, Phase: sandbox.PhaseAbsent}, nil",
		leaked,
	},
}

// Sabotages lists the values of [Config.Sabotage].
func Sabotages() []string { return slices.Sorted(maps.Keys(sabotages)) }

// overlay writes the changed file into dir, and returns the path of go build's -overlay file.
func (s sabotage) overlay(root, dir string) (string, error) {
	original, changed := filepath.Join(root, s.file), filepath.Join(dir, "sabotaged.go.txt")
	source, err := os.ReadFile(original)
	if err != nil {
		return "", err
	}
	if n := strings.Count(string(source), s.from); n != 1 {
		return "", fmt.Errorf("the sabotage no longer applies: %s has %q %d times, not once", s.file, s.from, n)
	}
	if err := os.WriteFile(changed, []byte(strings.Replace(string(source), s.from, s.to, 1)), 0o644); err != nil {
		return "", err
	}
	overlay, _ := json.Marshal(map[string]map[string]string{"Replace": {original: changed}}) // Strings always encode.
	path := filepath.Join(dir, "overlay.json")
	return path, os.WriteFile(path, overlay, 0o644)
}

// build returns the folder of the programs. As for the tests, $LULLWAKE_TEST_BIN may name one.
func build(ctx context.Context, config Config) (string, error) {
	bin := filepath.Join(config.Dir, "bin")
	args := []string{"build", "-ldflags=-w", "-o", bin + "/"}
	if config.Sabotage != "" {
		overlay, err := sabotages[config.Sabotage].overlay(config.Root, config.Dir)
		if err != nil {
			return "", err
		}
		args = append(args, "-overlay", overlay)
	} else if built := os.Getenv("LULLWAKE_TEST_BIN"); built != "" {
		return built, nil
	}
	cmd := exec.CommandContext(ctx, "go", append(args,
		"./cmd/lullwake-ingest", "./cmd/lullwake-worker", "./cmd/lullwake-watcher", "github.com/nats-io/nats-server/v2")...)
	cmd.Dir = config.Root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the services: %w\n%s", err, output)
	}
	return bin, nil
}
