package bench

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// durable is a stack that syncs every write, and whose processes' CPU time is counted.
type durable struct {
	*harness.Stack
	sessions []*client.Session
	pids     map[string][]int
}

func startDurable(b *testing.B, sessions int) *durable {
	d := &durable{Stack: harness.Start(b, harness.Durable(), harness.Local(), harness.WithGateway())}
	syscall.Sync() // or the first syncs would wait for what a build has written
	d.pids = map[string][]int{
		"client": {os.Getpid()}, "nats": {d.NATS.Pid()}, "temporal": {d.Temporal.Pid()},
		"ingest": {d.Ingest.Pid()}, "worker": {d.Worker.Pid()}, "gateway": {d.Gateway.Pid()},
	}
	c, err := client.Connect(d.NATSURL, "default")
	require.NoError(b, err)
	b.Cleanup(c.Close)
	for i := range sessions {
		session := c.Session(fmt.Sprint("bench-", i))
		runner, err := strconv.Atoi(strings.TrimSpace(run(b, session, "echo $PPID")))
		require.NoError(b, err)
		d.sessions, d.pids["runner"] = append(d.sessions, session), append(d.pids["runner"], runner)
	}
	return d
}

// countCPU reports, as the benchmark ends, the CPU time that each process has used for a round.
func (d *durable) countCPU(b *testing.B) (report func()) {
	used := func(name string) (sum time.Duration) {
		for _, pid := range d.pids[name] {
			sum += harness.CPUTime(b, pid)
		}
		return sum
	}
	before := map[string]time.Duration{}
	for name := range d.pids {
		before[name] = used(name)
	}
	b.ResetTimer()
	return func() {
		for name := range d.pids {
			b.ReportMetric((used(name)-before[name]).Seconds()*1000/float64(b.N), name+"-cpu-ms")
		}
	}
}

// BenchmarkCommand runs the least of commands back to back, in one session and in many at once.
func BenchmarkCommand(b *testing.B) {
	for _, sessions := range []int{1, 32} {
		b.Run(fmt.Sprint(sessions), func(b *testing.B) {
			d := startDurable(b, sessions)
			b.Run("sessions", func(b *testing.B) {
				defer d.countCPU(b)()
				var begun atomic.Int64
				var group errgroup.Group
				for _, session := range d.sessions {
					group.Go(func() error {
						for begun.Add(1) <= int64(b.N) {
							if result, err := session.Run(b.Context(), "echo hi"); err != nil || *result.Stdout != "hi\n" {
								return fmt.Errorf("the result is %+v: %w", result.Result, err)
							}
						}
						return nil
					})
				}
				require.NoError(b, group.Wait())
			})
		})
	}
}

// BenchmarkOutput reads a command's output as it comes, and again once it is stored.
func BenchmarkOutput(b *testing.B) {
	const size = 32 << 20
	var log bytes.Buffer
	for i := 0; log.Len() < size; i++ {
		fmt.Fprintf(&log, "2030-01-02T15:04:05.%06dZ INFO\trequest done method=GET path=\"/v1/items/%d\" status=200 took=%dms\n", i%1e6, i*7919, i%97)
	}
	d := startDurable(b, 1)
	session, sum := d.sessions[0], crc32.ChecksumIEEE(log.Bytes())
	require.NoError(b, session.WriteFile(b.Context(), events.FileWrite{Path: "log"}, &log))
	cat := func() *client.Work {
		work, err := session.Start(b.Context(), &events.Exec{Command: events.Command{Line: "cat log"}})
		require.NoError(b, err)
		return work
	}
	read := func(name string, work func() *client.Work) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(size)
			defer d.countCPU(b)()
			for b.Loop() {
				received := crc32.NewIEEE()
				_, err := work().Stream(b.Context(), client.Output{Stdout: received})
				require.NoError(b, err)
				require.Equal(b, sum, received.Sum32())
			}
		})
	}
	read("live", cat)
	ended := cat()
	_, err := ended.Wait(b.Context())
	require.NoError(b, err)
	read("stored", func() *client.Work { return ended })
}

// BenchmarkInput passes lines one by one through cat, and then a stream through cat and wc.
func BenchmarkInput(b *testing.B) {
	const size = 64 << 20
	d := startDurable(b, 1)
	start := func(line string) *client.Work {
		work, err := d.sessions[0].Start(b.Context(), &events.Exec{Command: events.Command{Line: line}, StdinOpen: true, Background: true})
		require.NoError(b, err)
		return work
	}
	b.Run("line", func(b *testing.B) {
		cat := start("cat")
		printed, stdout := io.Pipe()
		defer printed.Close()
		go func() {
			_, err := cat.Stream(b.Context(), client.Output{Stdout: stdout})
			stdout.CloseWithError(err)
		}()
		defer d.countCPU(b)()
		for b.Loop() {
			require.NoError(b, cat.Input(b.Context(), events.ProcessInput{Content: events.NewContent([]byte("\n"))}))
			_, err := io.CopyN(io.Discard, printed, 1)
			require.NoError(b, err)
		}
	})
	content := make([]byte, size)
	_, _ = rand.Read(content)
	for name, want := range map[string][]byte{"cat": content, "wc -c": fmt.Appendln(nil, size)} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(size)
			defer d.countCPU(b)()
			for b.Loop() {
				work, received := start(name), crc32.NewIEEE()
				var feeding errgroup.Group
				feeding.Go(func() error { return work.Feed(b.Context(), bytes.NewReader(content)) })
				_, err := work.Stream(b.Context(), client.Output{Stdout: received})
				require.NoError(b, errors.Join(err, feeding.Wait()))
				require.Equal(b, crc32.ChecksumIEEE(want), received.Sum32())
			}
		})
	}
}
