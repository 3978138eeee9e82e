//go:build linux && !cluster

package load

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// gate returns a command that waits until open is called.
func gate(t *testing.T) (command string, open func()) {
	path := filepath.Join(t.TempDir(), "open")
	return fmt.Sprintf("echo waiting; until [ -e '%s' ]; do sleep 0.05; done", path),
		func() { require.NoError(t, os.WriteFile(path, nil, 0o600)) }
}

// TestLostStateCostsNoWorkspaceAndRerunsNothing takes away one store after another, each time from
// under a sleeping session and one with a command running and another queued.
func TestLostStateCostsNoWorkspaceAndRerunsNothing(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, harness.OwnTemporal(), harness.WithFlags(harness.Worker, "--heartbeat-timeout=4s", "--reap-interval=2s"))
	js, err := jetstream.New(stack.Conn)
	require.NoError(t, err)
	const temporal = "temporal"
	for _, lost := range []string{
		events.InStream, store.ControlStream, events.OutStream, "KV_LULLWAKE_QUOTA", "KV_LULLWAKE_LEDGER", "KV_LULLWAKE_SESSIONS", temporal,
	} {
		passed := t.Run(lost, func(t *testing.T) {
			sleeper, busy := stack.NewSession(t), stack.NewSession(t)
			wait, open := gate(t)
			sleeper.SendAs("first", exec("echo first >> ran"), nil)
			busy.SendAs("first", exec("echo first >> ran"), nil)
			asleep, running := sleeper.Send(&events.SessionSuspend{}), busy.Exec("echo running >> ran; "+wait)
			busy.SendAs("queued", exec("echo queued >> ran"), nil)
			sleeper.OK(asleep)
			busy.AwaitOutput(running, "waiting")

			if lost == temporal {
				stack.LoseTemporal()
			} else {
				require.NoError(t, js.DeleteStream(t.Context(), lost))
				busy.Await("ingest to make it again", func() bool {
					_, err := js.Stream(t.Context(), lost)
					return err == nil
				})
			}
			// The output's sequences may have started again.
			sleeper, busy = stack.Session(t, sleeper.Address.Session), stack.Session(t, busy.Address.Session)
			if lost != "KV_LULLWAKE_LEDGER" {
				// Only the ledger knows a duplicate.
				sleeper.SendAs("first", exec("echo first >> ran"), nil)
				busy.SendAs("queued", exec("echo queued >> ran"), nil)
			}
			open()

			require.Equal(t, "first\n", sleeper.Run("cat ran"))
			require.Equal(t, "first\nrunning\nqueued\n", busy.Run("cat ran"))
			busy.Result(running)
			for _, s := range []*harness.Session{sleeper, busy} {
				require.NoError(t, s.Publish(message(t, s.ControlSubject(), "close", &events.SessionClose{Force: true})))
				s.OK("close")
			}
		})
		require.True(t, passed)
	}
}
