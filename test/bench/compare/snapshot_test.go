//go:build linux && cluster

package compare

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/bench/report"
	"github.com/lullwake/lullwake/test/harness"
)

const (
	checkout = "../../.."
	// changed is the small file that differs in the second snapshot.
	changed = "changed.txt"
)

// The operations, in their order.
var snapshotKeys = [...]string{"snapshot", "resnapshot", "restore"}

type snapshotTimes [len(snapshotKeys)]report.Samples

// take times the next run of an operation, which finds nothing that another has left to be synced.
func (t *snapshotTimes) take(b *testing.B, operation int, run func()) {
	syscall.Sync()
	t[operation].Add(timed(b, func() error {
		run()
		return nil
	}))
}

func snapshotTree(b *testing.B, in *installation) {
	files, size := sized(20_000), sized(500)
	besideRestic(b, in, "", fmt.Sprintf("%d files and %d MiB", files, size), mixedTree(files, int64(size)<<20),
		atFullSize(report.Target{AtMost: 1}), atFullSize(report.Target{AtMost: 0.5}), atFullSize(report.Target{AtMost: 1}))
}

func snapshotModules(b *testing.B, in *installation) {
	besideRestic(b, in, "_modules", "a node_modules", func(path string) error {
		return exec.Command("cp", "-RH", checkout+"/.ci/web/node_modules", path).Run()
	})
}

func snapshotCheckout(b *testing.B, in *installation) {
	besideRestic(b, in, "_checkout", "a Git checkout", func(path string) error {
		return exec.Command("git", "clone", "--no-local", checkout, path).Run()
	})
}

func besideRestic(b *testing.B, in *installation, suffix, what string, create func(path string) error, targets ...report.Target) {
	if *through != "" {
		b.Skip("only the CLI copies folders")
	}
	r, source := newRig(b, in, stock{}, ""), filepath.Join(b.TempDir(), "tree")
	require.NoError(b, create(source))
	var ours, theirs snapshotTimes
	interleave(runs(5), func(int) { r.timeSnapshots(&ours, source) }, func(int) { r.timeRestic(&theirs, source) })
	for i, title := range []string{"A snapshot of " + what, "Another, after one file has changed", "Restoring it"} {
		row := report.Row{Key: snapshotKeys[i] + suffix + "_ratio", Title: title, Unit: "ms", Lullwake: ours[i].Summary(), Baseline: theirs[i].Summary()}
		if targets != nil {
			row.Target = targets[i]
		}
		r.record(row)
	}
}

// timeSnapshots has a new session, which shares no chunk with any before.
func (r *rig) timeSnapshots(times *snapshotTimes, source string) {
	session := r.newSessions(1)[0]
	run := func(line string) string { return *must(r.B, session, command(line)).Stdout }
	sum := func() string { return run("find tree -type f -exec md5sum {} + | sort | md5sum; find tree | wc -l") }
	require.NoError(r, r.write(session, source, "tree"))

	var taken [2]string
	for i := range taken {
		run(fmt.Sprintf("echo %d >tree/%s", i, changed))
		times.take(r.B, i, func() { taken[i] = must(r.B, session, &events.SnapshotCreate{}).Snapshot })
	}
	want := sum()
	run("rm -rf tree")
	times.take(r.B, 2, func() { must(r.B, session, &events.SnapshotRestore{Snapshot: taken[1]}) })
	require.Equal(r, want, sum(), "the restored files differ")
	run("rm -rf tree")
	must(r.B, session, &events.SessionClose{Force: true})
}

// timeRestic has a new repository in the workers' bucket, and restic's defaults.
func (r *rig) timeRestic(times *snapshotTimes, source string) {
	dir, repository := r.TempDir(), fmt.Sprintf("s3:http://%s/%s/restic/%s", r.store.address, r.store.bucket, harness.UniqueName())
	defer os.RemoveAll(dir)
	run := func(args ...string) {
		cmd := exec.CommandContext(r.Context(), *restic, append([]string{"--quiet", "--option", "s3.region=" + r.store.region}, args...)...)
		cmd.Dir = source
		cmd.Env = append([]string{"RESTIC_REPOSITORY=" + repository, "RESTIC_PASSWORD=benchmark", "RESTIC_CACHE_DIR=" + filepath.Join(dir, "cache")}, r.store.env...)
		output, err := cmd.CombinedOutput()
		require.NoError(r, err, "%s", output)
	}
	run("init")
	for i := range 2 {
		require.NoError(r, os.WriteFile(filepath.Join(source, changed), fmt.Appendln(nil, i), 0o644))
		times.take(r.B, i, func() { run("backup", ".") })
	}
	restored := filepath.Join(dir, "restored")
	times.take(r.B, 2, func() { run("restore", "latest", "--target", restored) })
	want, _ := digest(r.B, source)
	got, _ := digest(r.B, restored)
	require.Equal(r, want, got, "restic's files differ")
}
