//go:build linux && cluster

package compare

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/bench/report"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

const usualFileKiB = 128 << 10

// transfer moves one file or folder between here and a pod, beside the real kubectl.
type transfer struct {
	*rig
	pod, source, copied string
	digest              string
	size                int64
	rounds              int
}

func newTransfer(b *testing.B, in *installation, create func(path string) error) *transfer {
	t := newRig(b, in, stock{}, "").transferOf(create)
	t.pod = t.bare.awake(1)[0]
	return t
}

func (r *rig) transferOf(create func(path string) error) *transfer {
	t := &transfer{rig: r, rounds: 9, source: filepath.Join(r.TempDir(), "source"), copied: filepath.Join(r.TempDir(), "copy")}
	require.NoError(r, create(t.source))
	t.digest, t.size = digest(r.B, t.source)
	return t
}

// rates completes a row from both sides' times.
func (t *transfer) rates(row report.Row, ours, theirs report.Samples) report.Row {
	rate := func(took report.Samples) *report.Summary {
		var rates report.Samples
		for _, ms := range took {
			rates = append(rates, float64(t.size)/(1<<20)/(ms/1000))
		}
		return rates.Summary()
	}
	row.Unit, row.Lullwake, row.Baseline, row.Parts = "MiB/s", rate(ours), rate(theirs), []report.Row{timesOf("time", ours, theirs)}
	return row
}

func timesOf(key string, ours, theirs report.Samples) report.Row {
	return report.Row{Key: key, Unit: "ms", Lullwake: ours.Summary(), Baseline: theirs.Summary()}
}

func (t *transfer) kubectl(stdout io.Writer, verb string, args ...string) error {
	return t.runProgram(stdout, cluster.Kubectl(), append([]string{verb, "-n", t.bare.Name, "-c", container}, args...)...)
}

// compare gives both sides' rates. Each run finds nothing that another has left to be synced.
func (t *transfer) compare(row report.Row, ours, theirs func(name string) error, check func()) {
	var times [2]report.Samples
	side := func(side int, run func(name string) error) func(int) {
		return func(round int) {
			syscall.Sync()
			times[side].Add(timed(t.B, func() error { return run(fmt.Sprint("copy", round)) }))
			check()
		}
	}
	interleave(runs(t.rounds), side(0, ours), side(1, theirs))
	t.record(t.rates(row, times[0], times[1]))
}

// checkCopy also checks the write that the copy was read from.
func (t *transfer) checkCopy() {
	got, _ := digest(t.B, t.copied)
	require.Equal(t, t.digest, got, "the copy differs")
	require.NoError(t, os.RemoveAll(t.copied))
}

// roundTrip writes a copy for each run, and reads each back.
func (t *transfer) roundTrip(write, read report.Row) {
	inPod := func(name string) string { return t.pod + ":" + plainWorkspace + "/" + name }
	t.compare(write,
		func(name string) error { return t.write(t.first, t.source, name) },
		func(name string) error { return t.kubectl(nil, "cp", t.source, inPod(name)) }, func() {})
	t.compare(read,
		func(name string) error { return t.read(t.first, t.copied, name) },
		func(name string) error { return t.kubectl(nil, "cp", inPod(name), t.copied) }, t.checkCopy)
}

func copyFile(b *testing.B, in *installation) {
	write := report.Row{Key: "write_speedup", Title: "Writing a file", Target: report.Target{AtLeast: 2}}
	read := report.Row{Key: "read_speedup", Title: "Reading a file", Target: write.Target}
	if *fileKiB != usualFileKiB {
		for _, row := range []*report.Row{&write, &read} {
			*row = report.Row{Key: fmt.Sprintf("%s_%dkib", row.Key, *fileKiB), Title: fmt.Sprintf("%s of %d KiB", row.Title, *fileKiB)}
		}
	}
	content := randomFile
	if *through == "mcp" {
		if content = logFile; *fileKiB > 16 {
			b.Skip("MCP reads only small texts whole: give -file-kib 1")
		}
	}
	newTransfer(b, in, content(*fileKiB<<10)).roundTrip(write, read)
}

func copyTree(b *testing.B, in *installation) {
	if *through != "" {
		b.Skip("only the CLI copies folders")
	}
	files := sized(10_000)
	newTransfer(b, in, sourceTree(files)).roundTrip(
		report.Row{Key: "tree_speedup", Title: fmt.Sprintf("Writing a tree of %d files", files), Target: atFullSize(report.Target{AtLeast: 2})},
		report.Row{Key: "tree_read_speedup", Title: "Reading that tree"})
}

// logText moves text as a file, and then as a command's output.
func logText(b *testing.B, in *installation) {
	if *through != "" {
		b.Skip("this measures the CLI")
	}
	t := newTransfer(b, in, logFile(32<<20))
	t.roundTrip(report.Row{Key: "file_write_ratio", Title: "Writing a log"}, report.Row{Key: "file_read_ratio", Title: "Reading a log"})
	t.compare(report.Row{Key: "output_speedup", Title: "A command's output", Target: report.Target{AtLeast: 1}},
		func(name string) error {
			return intoFile(t.copied, func(to io.Writer) error { return t.lullwake(to, "exec", t.first.Address().Session, "--", "cat", name) })
		},
		func(name string) error {
			return intoFile(t.copied, func(to io.Writer) error { return t.kubectl(to, "exec", t.pod, "--", "cat", plainWorkspace+"/"+name) })
		}, t.checkCopy)
}
