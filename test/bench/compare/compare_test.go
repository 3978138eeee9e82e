//go:build linux && cluster

// Package compare measures Lullwake beside its baselines, and writes bench.json, bench.md and
// bench.svg in build. make bench and make bench-short run it, and docs/performance.md gives the method.
package compare

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/bench/report"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

const output = "../../../build/bench"

const (
	inPods, onNode   = "pods", "node"
	direct, overExec = "direct", "exec"
)

var (
	picked   = flag.String("parts", "", "a `pattern` that picks parts by name")
	maxRuns  = flag.Int("runs", 0, "the most runs of each measurement; 0 is as many as the method has")
	share    = flag.Float64("share", 1, "the part to use of the usual numbers of sessions and files; what it changes has no target")
	services = flag.String("services", inPods, "where the services run: pods, as the dev overlay has them, or node, as processes that start in seconds")
	over     = flag.String("over", direct+","+overExec, "the worker's ways to the runner: direct, exec or both")
	through  = flag.String("through", "", "http or mcp, in place of the Go client and the CLI; it has no targets")
	fileKiB  = flag.Int64("file-kib", usualFileKiB, "the size of the part file; another size has no target")
	restic   = flag.String("restic", "restic", "the `program` that snapshots are compared with")
	adding   = flag.Bool("add", false, "keep the other rows that the report has")
)

// A part measures with a rig of its own. Those with no rig need no pods of Lullwake's.
type part struct {
	name    string
	withRig func(*testing.B, *installation)
	alone   func(*testing.B)
	// bothWays has it measured over pods/exec too, when both ways are asked for.
	bothWays bool
}

var parts = []part{
	{name: "busy", withRig: busyExec, bothWays: true}, {name: "idle", withRig: idleExec, bothWays: true}, {name: "code", withRig: liveCode},
	{name: "warm", withRig: warmStart, bothWays: true}, {name: "burst", withRig: burst, bothWays: true}, {name: "fork", withRig: fork},
	{name: "resume", withRig: resume, bothWays: true}, {name: "doze", withRig: dozeWake, bothWays: true}, {name: "stowed", withRig: snapshotWake},
	{name: "file", withRig: copyFile, bothWays: true}, {name: "tree", withRig: copyTree, bothWays: true}, {name: "output", withRig: logText, bothWays: true}, {name: "input", withRig: pipedInput},
	{name: "snapshot", withRig: snapshotTree}, {name: "modules", withRig: snapshotModules}, {name: "checkout", withRig: snapshotCheckout},
	{name: "throughput", withRig: throughput, bothWays: true},
	{name: "sdk-python", withRig: throughSDK("python", "Python", python("sync"))},
	{name: "sdk-asyncio", withRig: throughSDK("asyncio", "Asyncio", python("async"))},
	{name: "sdk-typescript", withRig: throughSDK("typescript", "TypeScript", node)},
	{name: "sdk-e2b", withRig: throughE2B},
	{name: "dev", alone: devStart}, {name: "scale", alone: scale},
}

func (p part) String() string { return p.name }

func TestMain(m *testing.M) {
	flag.Parse()
	// From outside, all that either side sends would pass through a relay of the test cluster's.
	if err := cluster.EnterNode(); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// BenchmarkAll is to be run once, with -benchtime 1x.
func BenchmarkAll(b *testing.B) {
	ways := strings.Split(*over, ",")
	require.Subset(b, []string{direct, overExec}, ways, "-over")
	require.Contains(b, []string{inPods, onNode}, *services, "-services")
	require.Contains(b, doors, *through, "-through")
	require.True(b, *maxRuns >= 0 && *share > 0 && *fileKiB > 0, "-runs cannot be below 0, and -share and -file-kib must be above it")
	pattern, err := regexp.Compile(*picked)
	require.NoError(b, err, "-parts")
	chosen := slices.DeleteFunc(slices.Clone(parts), func(p part) bool { return !pattern.MatchString(p.name) })
	require.NotEmpty(b, chosen, "-parts matches none of %s", parts)

	if text, err := os.ReadFile(output + ".json"); *adding && !errors.Is(err, fs.ErrNotExist) {
		require.NoError(b, errors.Join(err, json.Unmarshal(text, &results)))
	}
	defer func() { _, _ = os.Stdout.WriteString(latest.String()) }()
	for _, way := range ways {
		if !slices.ContainsFunc(chosen, func(p part) bool { return p.withRig != nil }) {
			break
		}
		b.Run(way, func(b *testing.B) {
			if way == overExec && len(ways) > 1 {
				// These figures have no target, and would double the time.
				defer func(usual int) { *maxRuns = usual }(*maxRuns)
				*maxRuns = runs(5)
			}
			in := install(b, way)
			for _, p := range chosen {
				if p.withRig != nil && (way == direct || p.bothWays || len(ways) == 1) {
					b.Run(p.name, func(b *testing.B) { p.withRig(b, in) })
				}
			}
		})
	}
	for _, p := range chosen {
		if p.alone != nil {
			b.Run(p.name, p.alone)
		}
	}
}

// runs applies -runs.
func runs(usual int) int {
	if *maxRuns == 0 {
		return usual
	}
	return min(usual, *maxRuns)
}

// sized applies -share.
func sized(n int) int { return max(1, int(float64(n)**share)) }

// atFullSize is the target of what -share changes.
func atFullSize(target report.Target) report.Target {
	if *share != 1 {
		return report.Target{}
	}
	return target
}

// results is written after each row, so a failure loses no earlier one. latest has this run's rows.
var results, latest = report.Report{Machine: machine()}, report.Report{}

func record(b *testing.B, row report.Row) {
	b.Helper()
	results.Put(row)
	latest.Put(row)
	text, err := results.JSON()
	require.NoError(b, err)
	chart, err := report.Chart(text)
	require.NoError(b, err)
	for ending, content := range map[string][]byte{".json": append(text, '\n'), ".md": []byte(results.Markdown()), ".svg": chart} {
		require.NoError(b, os.WriteFile(output+ending, content, 0o644))
	}
	b.ReportMetric(row.Value(), row.Key)
	b.ReportMetric(0, "ns/op") // which hides it
}

func one(value float64) *report.Summary { return report.Samples{value}.Summary() }

func machine() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // without it, the name is left out
	var name []byte
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); match != nil {
		name = match[1]
	}
	return fmt.Sprintf("%d cores, %s", runtime.NumCPU(), name)
}

func timed(b *testing.B, run func() error) time.Duration {
	b.Helper()
	began := time.Now()
	err := run()
	took := time.Since(began)
	require.NoError(b, err)
	return took
}

// interleave runs both sides n times, and changes which goes first.
func interleave(n int, ours, theirs func(round int)) {
	for round := range n {
		ours(round)
		theirs(round)
		ours, theirs = theirs, ours
	}
}

func patience(b *testing.B) (context.Context, context.CancelFunc) {
	return context.WithTimeout(b.Context(), 3*harness.Patience)
}

func await(b *testing.B, what string, done func() bool) {
	b.Helper()
	for deadline := time.Now().Add(3 * harness.Patience); !done(); time.Sleep(100 * time.Millisecond) {
		require.True(b, time.Now().Before(deadline), "waited for %s", what)
	}
}
