package bench

import (
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// BenchmarkSleepers gives what each further session costs that has run one command, and sleeps as a
// snapshot. -benchtime says how many there are, as in 500x.
func BenchmarkSleepers(b *testing.B) {
	stack := harness.Start(b, harness.Local(), harness.WithConfig("profiles: {default: {sleep: snapshot}}"),
		harness.WithFlags(harness.Worker, "--reap-interval=0"))
	c, err := client.Connect(stack.NATSURL, "default")
	require.NoError(b, err)
	b.Cleanup(c.Close)
	before := costs(b, stack)

	var making errgroup.Group
	making.SetLimit(8)
	var session *client.Session
	for n := 0; b.Loop(); n++ {
		session = c.Session(fmt.Sprint("sleeper-", n))
		own := session
		making.Go(func() error {
			if _, err := own.Run(b.Context(), "echo hi > f"); err != nil {
				return err
			}
			_, err := own.Do(b.Context(), &events.SessionSuspend{})
			return err
		})
	}
	require.NoError(b, making.Wait())

	for unit, cost := range costs(b, stack) {
		b.ReportMetric((cost-before[unit])/float64(b.N), unit)
	}
	described, err := stack.TemporalClient.DescribeWorkflow(b.Context(), ring.WorkflowID(session.Address()), "")
	require.NoError(b, err)
	b.ReportMetric(float64(described.RawResponse.GetWorkflowExecutionInfo().GetHistorySizeBytes()), "history-B")
	b.ReportMetric(0, "ns/op") // which hides it
}

// costs makes a pass of the reaper, and adds up what outlasts the retention of output.
func costs(b *testing.B, stack *harness.Stack) map[string]float64 {
	reap := exec.CommandContext(b.Context(), harness.Binary(b, "lullwake-worker"), slices.Concat([]string{
		"reap", "--nats-url", stack.NATSURL, "--provider=local", "--local-dir", stack.LocalDir, "--snapshot-url", bucket.FolderURL(stack.SnapshotDir),
	}, stack.TemporalFlags())...)
	reap.Env = harness.Environ()
	began := time.Now()
	output, err := reap.CombinedOutput()
	require.NoError(b, err, "%s", output)
	costs := map[string]float64{"reaper-ms": time.Since(began).Seconds() * 1000}

	js, err := jetstream.New(stack.Conn)
	require.NoError(b, err)
	for _, name := range []string{"KV_LULLWAKE_SESSIONS", "KV_LULLWAKE_LEDGER", "KV_LULLWAKE_QUOTA"} {
		stream, err := js.Stream(b.Context(), name)
		require.NoError(b, err)
		costs["NATS-B"] += float64(stream.CachedInfo().State.Bytes)
		costs["NATS-keys"] += float64(stream.CachedInfo().State.NumSubjects)
	}
	_ = filepath.WalkDir(stack.SnapshotDir, func(_ string, entry fs.DirEntry, err error) error { // It is not there at first.
		if err == nil && !entry.IsDir() {
			costs["objects"]++
		}
		return nil
	})
	return costs
}
