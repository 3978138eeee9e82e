//go:build interop || cluster

package sessions

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// A frozen store holds each snapshot at its midst, for as long as the test needs.
func TestSleepingAsASnapshotWhileTheStoreHangs(t *testing.T) {
	t.Parallel()
	store := harness.StartS3(t)
	stack := harness.Start(t, quickRecovery, harness.WithSnapshots(store.URL("sleep"), store.Env()...),
		harness.WithConfig("profiles: {default: {sleep: snapshot, startTimeout: 20s}}"))
	p := newProbe(t, stack)
	sum := p.Run("head -c 3000000 /dev/urandom > big; md5sum big")
	suspendHeld := func() string {
		store.Freeze()
		id := p.Send(&events.SessionSuspend{})
		p.AwaitState(events.StateSuspending)
		return id
	}

	name, suspend := p.lastState().Sandbox, suspendHeld()
	assert.Equal(t, sum, p.Run("md5sum big"), "a command does not wait for the store")
	p.OK(suspend)
	require.Equal(t, name, p.lastState().Sandbox)
	store.Thaw()

	suspend = suspendHeld()
	stack.Worker.Kill()
	store.Thaw()
	stack.Worker.Start()
	p.OK(suspend)
	p.requireStowed(name)

	store.Kill()
	assert.Contains(t, p.requireResult(p.Exec("true"), events.OutcomeRejected, events.ReasonStartFailed).Message, store.Address)
	store.Start()
	assert.Equal(t, sum, p.Run("md5sum big"))

	store.Kill()
	p.Run("echo since > big")
	p.requireOnVolume(store.Address)
	assert.Equal(t, "since\n", p.Run("cat big"))
}

func TestSleepingAsASnapshotWithNoStoreNamesTheFlag(t *testing.T) {
	t.Parallel()
	p := newProbe(t, harness.Start(t, harness.WithSnapshots(""), harness.WithConfig("profiles: {default: {sleep: snapshot}}")))
	p.Run("true")
	p.requireOnVolume("--snapshot-url")
}
