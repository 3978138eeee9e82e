//go:build linux && !cluster

package load

import (
	"fmt"
	"os"
	osexec "os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/dev/child"
	"github.com/lullwake/lullwake/internal/dev/ports"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

const disk = 32 << 20

// startCramped starts a stack on a NATS server that has only so much storage.
func startCramped(t *testing.T, size int, options ...harness.Option) (*harness.Stack, *nats.Conn) {
	t.Parallel()
	block, err := ports.Reserve(0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = block.Close() })
	dir, address := t.TempDir(), ports.Address(block.Port(0))
	config := filepath.Join(dir, "nats.conf")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "listen: %q\njetstream: {store_dir: %q, max_file_store: %d}\n", address, dir, size), 0o600))
	server, err := child.Start(osexec.Command(harness.Binary(t, "nats-server"), "--config", config))
	require.NoError(t, err)
	t.Cleanup(server.Kill)

	url := "--nats-url=nats://" + address
	stack := harness.Start(t, append(options, harness.WithFlags(harness.Worker, url), harness.WithFlags(harness.Ingest, url))...)
	conn, err := nats.Connect(address)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return stack, conn
}

func TestAFullServerLosesNothingAndRecovers(t *testing.T) {
	stack, conn := startCramped(t, disk)
	h := newHeavy(t, conn, "patient")
	wait, open := gate(t)
	h.Exec("echo running >> ran; " + wait)
	const queued = 500
	for i := 0; i < queued; i += 100 {
		h.Send(numbered(i))
	}
	h.await("output", func(now tally) bool { return now.outputEvents > 0 })

	_, err := h.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "neighbour"})
	require.NoError(t, err)
	for chunk := 512 << 10; chunk > 0; {
		if _, err := h.js.Publish(t.Context(), "neighbour", make([]byte, chunk)); err != nil {
			chunk /= 2
		}
	}
	const noRoom = "insufficient resources"
	require.ErrorContains(t, h.offer(h.InSubject(), "refused", exec("echo refused >> ran")), noRoom)
	open()
	h.await("the worker to meet the full server", func(tally) bool { return strings.Count(stack.Worker.Log(), noRoom) >= 3 })

	require.NoError(t, h.js.DeleteStream(t.Context(), "neighbour"))
	require.Equal(t, map[events.Outcome]int{events.OutcomeOK: 1 + queued/100}, h.outcomes(1+queued/100))
	require.Equal(t, "running\n0\n100\n200\n300\n400\n", *h.ok(h.Exec("cat ran")).Stdout)
}
