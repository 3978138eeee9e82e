package sessions

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestABackupFromTheMiddleOfFallingAsleepLosesNoFiles(t *testing.T) {
	p := withProfile(t, "{sleep: snapshot}")
	p.Run("echo only copy > f")
	writes, err := p.stack.Conn.SubscribeSync("$KV.LULLWAKE_SESSIONS." + p.Tenant + "." + p.Address.Session)
	require.NoError(t, err)
	require.NoError(t, p.stack.Conn.Flush())
	p.stow()
	p.awaitAsleep()
	slept := p.sleeps()[0].ID

	// The backup has the snapshot, and the last record that does not sleep as it.
	var backup, next record.Record
	for !next.Stowed {
		msg, err := writes.NextMsg(harness.Patience)
		require.NoError(t, err)
		backup, next = next, record.Record{}
		require.NoError(t, json.Unmarshal(msg.Data, &next))
	}
	require.NoError(t, writes.Unsubscribe())
	p.terminateWorkflow()
	p.rewriteRecord(func(r *record.Record) {
		backup.Stamp, backup.ChangeCount = r.Stamp, r.ChangeCount
		*r = backup
	})

	p.Send(&events.SessionSuspend{})
	assert.Equal(t, "workspace_lost", p.AwaitState(events.StateClosed).Reason)
	assert.Equal(t, "only copy\n", p.forkOf(slept).Run("cat f"))
}

func TestASleeperIsWokenIfItsCurrentSnapshotIsDamaged(t *testing.T) {
	p := withProfile(t, "{}")
	p.Run("echo kept > f")
	p.snapshot("")
	p.OK(p.Send(&events.SessionSuspend{}))
	packs, err := filepath.Glob(filepath.Join(p.stack.SnapshotDir, p.Tenant, "*", "*.pack"))
	require.NoError(t, err)
	require.Len(t, packs, 1)
	require.NoError(t, os.Remove(packs[0]))

	assert.Equal(t, "kept\n", p.forkOf(p.snapshot("").Snapshot).Run("cat f"))
}
