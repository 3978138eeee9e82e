// Package bench measures files and tunnels on the real services. Sandboxes are local, or with the
// build tag "cluster" pods on Kubernetes. Package compare has what is measured against a baseline.
package bench

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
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

			b.ReportMetric(harness.StatusMiB(b, run(b, session, "cat /proc/$PPID/status"), "VmHWM"), "runner-MiB")
			for name, pid := range map[string]int{
				"ingest": stack.Ingest.Pid(), "worker": stack.Worker.Pid(), "nats": stack.NATS.Pid(), "client": os.Getpid(),
			} {
				b.ReportMetric(harness.MemoryMiB(b, pid, "VmHWM"), name+"-MiB")
			}
		})
	}
}
