//go:build linux && cluster

// Package compare measures Lullwake beside its baselines, and writes build/bench.json and
// build/bench.svg. make bench runs it, and docs/performance.md gives the method.
package compare

import (
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/bench/report"
	"github.com/lullwake/lullwake/test/harness"
)

const (
	output   = "../../../build/bench"
	poolSize = 2
	line     = "echo hi"
	answer   = "hi\n"
)

var share = flag.Float64("share", 1, "the part of the usual runs and sizes to use, for a quick look")

// sized applies -share.
func sized(n int) int { return max(1, int(float64(n)**share)) }

// results is the report so far. It is written after each row, so a failure loses no earlier one.
var results = report.Report{Machine: machine()}

func record(b *testing.B, row report.Row) {
	b.Helper()
	if *share != 1 {
		row.Title += fmt.Sprintf(" (-share %g)", *share)
	}
	results.Rows = append(results.Rows, row)
	text, err := results.JSON()
	require.NoError(b, err)
	require.NoError(b, os.WriteFile(output+".json", append(text, '\n'), 0o644))
	chart, err := report.Chart(text)
	require.NoError(b, err)
	require.NoError(b, os.WriteFile(output+".svg", chart, 0o644))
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

// BenchmarkAll is to be run once, with -benchtime 1x.
func BenchmarkAll(b *testing.B) {
	defer func() { _, _ = os.Stdout.WriteString(results.String()) }()
	for _, part := range []struct {
		name    string
		measure func(*rig)
	}{
		{"busy", busyExec}, {"idle", idleExec}, {"warm", warmStart}, {"resume", resume}, {"transfer", transfer}, {"crowd", crowd},
	} {
		b.Run(part.name, func(b *testing.B) { part.measure(newRig(b)) })
	}
	b.Run("dev", devStart)
	// This one leaves the cluster unfit for any other.
	b.Run("scale", scale)
}

// rig is a Lullwake and the baseline, on one pool of the shipped template.
type rig struct {
	*testing.B
	*harness.Stack
	client    *client.Client
	namespace *harness.Namespace
	pool      string
	bare      *bare
}

func newRig(b *testing.B) *rig {
	r := &rig{B: b, namespace: harness.NewNamespace(b)}
	r.pool = r.namespace.NewPool(poolSize)
	r.Stack = harness.Start(b, harness.Durable(), harness.WithConfig(
		fmt.Sprintf("tenants: {default: {namespace: %q}}\nprofiles: {default: {pool: %q}}", r.namespace.Name, r.pool)))
	r.client, r.bare = connect(b, r.Stack), newBare(b, r.REST, r.namespace)
	r.awaitPool()
	return r
}

func connect(b *testing.B, stack *harness.Stack) *client.Client {
	c, err := client.Connect(stack.NATSURL, "default")
	require.NoError(b, err)
	b.Cleanup(c.Close)
	return c
}

func (r *rig) awaitPool() { r.namespace.AwaitMembers(r.pool, poolSize) }

// pod names the pod of a session that is awake.
func (r *rig) pod(session *client.Session) string {
	status, err := session.Status(r.Context())
	require.NoError(r, err)
	return status.Sandbox
}

// do sends a request that must succeed. It may be called from any goroutine.
func do(b *testing.B, session *client.Session, request events.Request) (client.Result, error) {
	ctx, cancel := patience(b)
	defer cancel()
	result, err := session.Do(ctx, request)
	if err == nil {
		err = result.Err()
	}
	return result, err
}

func must(b *testing.B, session *client.Session, request events.Request) client.Result {
	b.Helper()
	result, err := do(b, session, request)
	require.NoError(b, err)
	return result
}

func command(line string) *events.Exec { return &events.Exec{Command: events.Command{Line: line}} }

// echo runs the command that every row times.
func echo(b *testing.B, session *client.Session) error {
	result, err := do(b, session, command(line))
	if err == nil {
		err = checkAnswer(*result.Stdout)
	}
	return err
}

func checkAnswer(stdout string) error {
	if stdout != answer {
		return fmt.Errorf("%s printed %q", line, stdout)
	}
	return nil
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
