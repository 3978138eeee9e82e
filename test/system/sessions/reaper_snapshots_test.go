package sessions

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestTheReaperAdoptsLostSnapshotsAndGivesSpaceBack(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, harness.WithFlags(harness.Worker, "--reap-interval=0"))
	// reap also counts the store's objects afterwards.
	reap := func() (string, int) {
		out, code := reapByHand(t, stack, "--snapshot-url", bucket.FolderURL(stack.SnapshotDir))
		require.Zero(t, code)
		objects, err := filepath.Glob(filepath.Join(stack.SnapshotDir, "*", "*", "*"))
		require.NoError(t, err)
		return out, len(objects)
	}
	parent, fork := stack.Session(t, "parent"), stack.Session(t, "fork")
	parent.Run("echo kept > f")
	id := parent.OK(parent.Send(&events.SnapshotCreate{Name: "v1"})).Snapshot
	parent.OK(parent.Send(&events.SessionClose{}))

	js, err := jetstream.New(stack.Conn)
	require.NoError(t, err)
	records, err := js.Stream(t.Context(), "KV_LULLWAKE_SESSIONS")
	require.NoError(t, err)
	require.NoError(t, records.Purge(t.Context(), jetstream.WithPurgeSubject("$KV.LULLWAKE_SESSIONS.*.snapshots.>")))
	out, objects := reap()
	assert.Equal(t, 1, strings.Count(out, "adopt snapshot"), out)
	assert.Equal(t, 2, objects)

	fork.OK(fork.Send(&events.SessionOpen{From: "v1"}))
	fork.Run("grep kept f")
	c, err := client.Connect(stack.NATSURL, fork.Tenant)
	require.NoError(t, err)
	defer c.Close()
	_, err = c.Snapshots().Delete(t.Context(), id)
	require.NoError(t, err)
	_, objects = reap()
	assert.Equal(t, 2, objects, "the fork builds on it")

	fork.OK(fork.Send(&events.SessionClose{}))
	out, objects = reap()
	assert.Contains(t, out, "delete snapshot "+id)
	assert.Zero(t, objects)
}
