// Package bench measures the real services. Sandboxes are local, or with the build tag
// "cluster" pods on Kubernetes.
package bench

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// awakeSession starts a stack of its own, so that peak memory is that of one benchmark.
func awakeSession(b *testing.B) (*harness.Stack, *client.Session) {
	stack := harness.Start(b)
	c, err := client.Connect(stack.NATSURL, "default")
	require.NoError(b, err)
	b.Cleanup(c.Close)
	session := c.Session("bench")
	run(b, session, "true")
	return stack, session
}

func run(b *testing.B, session *client.Session, line string) string {
	result, err := session.Run(b.Context(), line)
	require.NoError(b, err)
	require.NoError(b, result.Err())
	return *result.Stdout
}

// BenchmarkCommand times a command in an awake session, from publish to result.
func BenchmarkCommand(b *testing.B) {
	_, session := awakeSession(b)
	var times []time.Duration
	for b.Loop() {
		began := time.Now()
		require.Equal(b, "hi\n", run(b, session, "echo hi"))
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	for _, percentile := range []int{50, 99} {
		b.ReportMetric(times[len(times)*percentile/100].Seconds()*1000, fmt.Sprintf("p%d-ms", percentile))
	}
}

// BenchmarkFile writes a file and reads it back. The two sizes show whether memory follows size.
func BenchmarkFile(b *testing.B) {
	for _, mib := range []int64{64, 1024} {
		b.Run(fmt.Sprintf("%dMiB", mib), func(b *testing.B) {
			stack, session := awakeSession(b)
			var writing, reading time.Duration
			for b.Loop() {
				sent, received := sha256.New(), sha256.New()
				content := io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), mib<<20), sent)
				began := time.Now()
				require.NoError(b, session.WriteFile(b.Context(), events.FileWrite{Path: "f"}, content))
				writing += time.Since(began)

				began = time.Now()
				file, err := session.ReadFile(b.Context(), events.FileRead{Path: "f"})
				require.NoError(b, err)
				_, err = io.Copy(received, file)
				require.NoError(b, err)
				require.NoError(b, file.Close())
				reading += time.Since(began)
				require.Equal(b, sent.Sum(nil), received.Sum(nil))
			}
			moved := float64(mib) * float64(b.N)
			b.ReportMetric(moved/writing.Seconds(), "write-MiB/s")
			b.ReportMetric(moved/reading.Seconds(), "read-MiB/s")

			b.ReportMetric(peakMiB(b, run(b, session, "cat /proc/$PPID/status")), "runner-MiB")
			for name, pid := range map[string]int{
				"ingest": stack.Ingest.Pid(), "worker": stack.Worker.Pid(), "nats": stack.NATS.Pid(), "client": os.Getpid(),
			} {
				status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
				require.NoError(b, err)
				b.ReportMetric(peakMiB(b, string(status)), name+"-MiB")
			}
		})
	}
}

// peakMiB reads the most resident memory that a process has had from its /proc status.
func peakMiB(b *testing.B, status string) float64 {
	match := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindStringSubmatch(status)
	require.NotNil(b, match)
	kib, err := strconv.ParseFloat(match[1], 64)
	require.NoError(b, err)
	return kib / 1024
}
