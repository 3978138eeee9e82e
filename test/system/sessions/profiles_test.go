package sessions

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestASessionCannotAskForMoreThanItsProfileAllows(t *testing.T) {
	p := onShared(t)
	limited := map[string]string{"profile": "limited"}
	for want, request := range map[string]events.Request{
		"idleTimeout is 11m, and the profile allows at most 10m": &events.SessionOpen{IdleTimeout: duration(11 * time.Minute)},
		"maxLifetime is 0s":   &events.SessionOpen{MaxLifetime: duration(0)},
		"timeout is 2m":       &events.Exec{Command: shell("true"), Timeout: duration(2 * time.Minute)},
		"at most 1073741824 ": &events.SessionOpen{Volumes: []events.Volume{{Name: "a", Size: "1Gi"}, {Name: "b", Size: "1"}}},
	} {
		id := harness.UniqueName()
		p.SendAs(id, request, limited)
		require.Contains(t, p.requireResult(id, events.OutcomeRejected, events.ReasonDenied).Message, want)
	}
	require.Empty(t, p.States())

	p.SendAs("within", &events.SessionOpen{IdleTimeout: duration(10 * time.Minute)}, limited)
	p.OK("within")
	require.Equal(t, events.Duration(time.Hour), p.status().MaxLifetime, "the default is lowered to the limit")
	p.requireResult(p.Send(&events.SessionOpen{Volumes: []events.Volume{{Name: "a", Size: "1Mi"}}}), events.OutcomeRejected, events.ReasonConflict)
}

func TestTheProfileFileIsReloaded(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "profiles.yaml")
	require.NoError(t, os.WriteFile(path, []byte("{}"), 0o600))
	stack := harness.Start(t, harness.WithFlags(harness.Worker, "--config", path))
	old, added := newProbe(t, stack), in(t, stack, "added", "s")
	write := func(text, logged string) {
		before := strings.Count(stack.Worker.Log(), logged)
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		old.Await(logged, func() bool { return strings.Count(stack.Worker.Log(), logged) > before })
	}
	old.Run("true")
	added.requireResult(added.Exec("true"), events.OutcomeRejected, events.ReasonUnknownTenant)

	write("tenants: {default: {profiles: default}, added: {profiles: default}}\nprofiles: {default: {tools: {exec: {deny: ['uname*']}}}}", catalog.ReloadedMessage)
	old.Await("the running sandbox to get the new policy", func() bool { return old.Result(old.Exec("uname")).Reason == events.ReasonDenied })
	require.Equal(t, "starting awake", old.states())

	write("tenants:\n  default: {}\n  added: {quota: {open: many}}", catalog.RefusedMessage)
	require.Contains(t, stack.Worker.Log(), `line 3: open: \"many\" is not a whole number`)
	added.Run("head -c 300000 /dev/zero > large")
	require.NotNil(t, added.OK(added.Send(&events.FileRead{Path: "large"})).Object, "the new tenant has its object store")

	write("tenants: {default: {}}", catalog.ReloadedMessage)
	added.requireResult(added.Exec("true"), events.OutcomeRejected, events.ReasonUnknownTenant)
	added.closeByForce()
	require.Zero(t, added.sandboxCount())
}

func TestAWorkerDoesNotStartWithLessThanItHad(t *testing.T) {
	p := onShared(t)
	if p.stack.Pods != nil {
		p = newProbe(t, harness.Start(t))
	}
	p.Run("true")
	start := func(args ...string) string {
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		defer cancel()
		args = append(args, p.stack.TemporalFlags()...)
		cmd := exec.CommandContext(ctx, harness.Binary(t, "lullwake-worker"), append(args, "--task-queue=elsewhere",
			"--nats-url", p.stack.NATSURL, "--local-dir", t.TempDir(), "--provider=local")...)
		cmd.Env = harness.Environ()
		output, _ := cmd.CombinedOutput()
		require.Equal(t, 1, cmd.ProcessState.ExitCode(), "%s", output)
		return string(output)
	}
	require.Contains(t, start(), "give --config")
	if harness.OnKubernetes {
		require.Contains(t, start("--config", p.stack.ConfigFile), "--installation "+p.stack.Installation)
	}
}

func TestAnEphemeralSessionClosesWhenIdle(t *testing.T) {
	p := onShared(t)
	p.OK(p.Send(&events.SessionOpen{Profile: "ephemeral"}))
	require.True(t, p.status().Ephemeral)
	p.Run("echo kept > f")
	p.requireResult(p.Send(&events.SessionSuspend{}), events.OutcomeRejected, events.ReasonConflict)
	require.Equal(t, "kept\n", p.Run("cat f"))

	p.openIdling(time.Second)
	closed := p.AwaitState(events.StateClosed)
	require.Equal(t, "idle", closed.Reason)
	require.Equal(t, "starting awake closing closed", p.states())
	p.requireNothingLeft(closed.Sandbox)
}

func TestAnEphemeralSessionSaysThatItsPodIsLost(t *testing.T) {
	p := onShared(t)
	p.OK(p.Send(&events.SessionOpen{Profile: "ephemeral"}))
	runner := p.runnerPID()
	running, queued := p.block(), p.Exec("true")
	p.losePod(runner)

	closed := p.AwaitState(events.StateClosed)
	require.Equal(t, "workspace_lost", closed.Reason)
	require.Contains(t, closed.Message, "ephemeral")
	require.Equal(t, events.OutcomeLost, p.Result(running).Outcome)
	p.requireResult(queued, events.OutcomeRejected, events.ReasonSessionClosed)
}
