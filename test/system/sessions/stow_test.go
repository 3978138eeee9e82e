package sessions

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/vault"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// stow suspends the session, and requires that nothing is left of its sandbox.
func (p *probe) stow() {
	p.t.Helper()
	name := p.lastState().Sandbox
	p.OK(p.Send(&events.SessionSuspend{}))
	p.requireStowed(name)
}

func (p *probe) requireStowed(sandbox string) {
	p.t.Helper()
	state := p.lastState()
	require.Equal(p.t, events.StateSuspended, state.State)
	require.Empty(p.t, state.Sandbox, state.Message)
	p.requireNothingLeft(sandbox)
	require.Len(p.t, p.sleeps(), 1)
}

// sleeps returns the snapshots that are kept for the session to sleep as.
func (p *probe) sleeps() []vault.Entry {
	p.t.Helper()
	sleeps, err := vault.NewCatalog(p.openStore().Snapshots()).Sleeps(p.t.Context(), p.Address)
	require.NoError(p.t, err)
	return sleeps
}

func (p *probe) requireOnVolume(cause string) {
	p.t.Helper()
	p.OK(p.Send(&events.SessionSuspend{}))
	require.Regexp(p.t, "it sleeps on its volume, because .*"+cause, p.status().Message)
	require.Equal(p.t, 1, p.sandboxCount())
}

func TestASleeperThatIsOnlyASnapshot(t *testing.T) {
	p := withProfile(t, `{sleep: snapshot, spares: 1, servers: {saver: {command: "trap 'echo saved >> last; exit' TERM; touch up; sleep 600 & wait"}}}`)
	once := &events.Exec{Command: shell("echo ran >> ran; until [ -e up ]; do sleep 0.05; done; " + awkwardTree)}
	p.OK(p.Send(&events.SessionOpen{Env: map[string]string{"KEPT": "a"}}))
	p.SendAs("once", once, nil)
	tree := p.Run(describeTree)
	p.stow()
	for _, err := range p.client().Snapshots().List(t.Context(), client.SnapshotFilter{}) {
		require.Fail(t, "its snapshot is there for users to delete", err)
	}

	p.OK(p.Send(&events.SessionOpen{Labels: map[string]string{"set": "asleep"}}))
	copied := p.snapshot("").Snapshot
	assert.Equal(t, tree, p.forkOf(copied).Run(describeTree))
	require.Equal(t, "starting awake suspending suspended", p.states(), "neither has woken it")

	spare := p.stack.AwaitSpares(t, p.Tenant, p.Tenant, 1)[0]
	p.SendAs("once", once, nil)
	assert.Equal(t, "a\nran\nsaved\n", p.Run("echo $KEPT; cat ran last"))
	assert.Equal(t, tree, p.Run(describeTree))
	status := p.status()
	assert.Equal(t, []any{spare.Name, events.LaunchResume, uint64(2)}, []any{status.Sandbox, status.Launch, status.Epoch})

	p.Run("echo since > f")
	p.stow()
	assert.Equal(t, "since\n", p.Run("cat f"))
	p.stow()
	p.OK(p.Send(&events.SessionClose{}))
	assert.Empty(t, p.sleeps())
	assert.Equal(t, tree, p.forkOf(copied).Run(describeTree), "what was taken of it outlives it")
}

func TestADozeEndsInASnapshotAndMaxAsleepInItsDeletion(t *testing.T) {
	p := withProfile(t, "{sleep: snapshot, dozeFor: 1s}")
	p.Run(`sh -c "trap 'echo saved > last; exit' TERM; touch up; while :; do sleep 0.05; done" >/dev/null 2>&1 & until [ -e up ]; do sleep 0.05; done`)
	name := p.lastState().Sandbox
	p.doze(false)
	p.AwaitState(events.StateSuspended)
	p.requireStowed(name)
	assert.Equal(t, "saved\n", p.Run("cat last"))

	p.OK(p.Send(&events.SessionOpen{MaxAsleep: duration(time.Second)}))
	p.OK(p.Send(&events.SessionSuspend{}))
	assert.Equal(t, "asleep", p.AwaitState(events.StateClosed).Reason)
	assert.Empty(t, p.sleeps())
}

func TestASessionThatKeepsEmittingSleepsAsASnapshotToMakeRoom(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, harness.WithConfig(`
tenants: {default: {profiles: default, quota: {awake: 1}}}
profiles: {default: {sleep: snapshot, servers: {talker: {command: "while :; do lullwake-runner emit org.example.tick; sleep 0.02; done"}}}}`))
	p, other := newProbe(t, stack), newProbe(t, stack)
	p.Run("echo kept > f")
	p.agentEvent("org.example.tick")
	name := p.lastState().Sandbox
	other.Run("true")
	assert.Equal(t, events.ReasonQuota, p.AwaitState(events.StateSuspended).Reason)
	p.requireStowed(name)
	assert.Equal(t, "kept\n", p.Run("cat f"))
}

func TestNoFaultOfTheStoreCostsASleeperItsFiles(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, unscheduled, harness.WithConfig("profiles: {default: {sleep: snapshot, startTimeout: 8s}}"))
	p := newProbe(t, stack)
	// A file stands where the tenant's folder should.
	folder, aside := filepath.Join(stack.SnapshotDir, p.Tenant), filepath.Join(t.TempDir(), "aside")
	require.NoError(t, os.MkdirAll(stack.SnapshotDir, 0o700))
	require.NoError(t, os.WriteFile(folder, nil, 0o600))
	p.Run("echo kept > f")
	p.requireOnVolume("its snapshot failed")
	require.NoError(t, os.Remove(folder))
	assert.Equal(t, "kept\n", p.Run("cat f"))

	p.stow()
	require.NoError(t, os.Rename(folder, aside))
	assert.Contains(t, p.requireResult(p.Exec("touch refused"), events.OutcomeRejected, events.ReasonStartFailed).Message, "snapshot")
	p.Await("the empty sandbox to go", func() bool { return p.sandboxCount() == 0 })
	require.NoError(t, os.Rename(aside, folder))
	p.reapAt(time.Now().Add(30 * 24 * time.Hour))
	assert.Equal(t, "f\nkept\n", p.Run("ls; cat f"))
}
