package sessions

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"

	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/session/lifecycle"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/test/harness"
)

func TestReadingDoesNotKeepItAwake(t *testing.T) {
	p := onShared(t)
	p.openIdling(2 * time.Second)
	reader := p.client()
	asleepFor := 0
	p.Await("twenty readings of a suspended session", func() bool {
		status, err := reader.Session(p.Address.Session).Status(t.Context())
		require.NoError(t, err)
		if status.State == events.StateSuspended {
			asleepFor++
		}
		return asleepFor == 20
	})
	require.Equal(t, "starting awake suspending suspended", p.states())
}

func TestAsleepIsFree(t *testing.T) {
	p := onShared(t)
	p.OK(p.Send(&events.SessionOpen{MaxLifetime: duration(0)}))
	p.OK(p.Send(&events.SessionSuspend{}))
	state := p.awaitWorkflow("a workflow at rest", func(s lifecycle.State) bool {
		return s.Phase == lifecycle.Asleep && s.Task == nil && !s.Log.Unread
	})
	_, effects := lifecycle.Step(state, time.Now())
	require.Equal(t, lifecycle.Effects{}, effects, "a sleeper has a task or a timer")
	require.Equal(t, "requested", p.lastState().Reason)
}

func TestStaleObservationIsIgnored(t *testing.T) {
	p := onShared(t)
	p.Run("true")
	p.OK(p.Send(&events.SessionSuspend{}))
	stale := p.awaitSandboxPhase(sandbox.PhaseSuspended)
	p.Run("true")
	epoch := p.lastState().Epoch

	require.NoError(t, ring.Observe(t.Context(), p.stack.TemporalClient, stale))
	require.NoError(t, ring.Observe(t.Context(), p.stack.TemporalClient, sandbox.Status{Ref: stale.Ref, Phase: sandbox.PhaseAbsent}))
	// A query is answered only after the signals before it have been handled.
	state := p.awaitWorkflow("the status", func(lifecycle.State) bool { return true })
	require.Equal(t, lifecycle.Awake, state.Phase)
	p.Run("true")
	require.Equal(t, epoch, p.lastState().Epoch)
	require.Equal(t, "starting awake suspending suspended resuming awake", p.states())
}

func TestCancellingTheWorkflowCleansUp(t *testing.T) {
	p := onShared(t)
	running, queued := p.block(), p.Exec("true")
	require.NoError(t, p.stack.TemporalClient.CancelWorkflow(t.Context(), p.workflowID(), ""))
	closed := p.AwaitState(events.StateClosed)
	require.Equal(t, "cancelled", closed.Reason)
	require.Equal(t, events.OutcomeCancelled, p.Result(running).Outcome)
	p.requireResult(queued, events.OutcomeRejected, events.ReasonSessionClosed)
	p.requireNothingLeft(closed.Sandbox)
	err := p.stack.TemporalClient.GetWorkflow(t.Context(), p.workflowID(), "").Get(t.Context(), nil)
	require.True(t, temporal.IsCanceledError(err), "the workflow ended with %v", err)
}

func TestSuccessorOfATerminatedWorkflowCarriesOn(t *testing.T) {
	p := onShared(t)
	running := p.Exec("echo x >> f; echo up; sleep 6; echo done")
	p.AwaitOutput(running, "up")
	require.NoError(t, p.stack.TemporalClient.TerminateWorkflow(t.Context(), p.workflowID(), "", "test"))
	require.Equal(t, "x\n", p.Run("cat f"))
	require.Equal(t, "up\ndone\n", *p.OK(running).Stdout)
	p.OK(p.Send(&events.SessionSuspend{}))
	require.Equal(t, "starting awake suspending suspended", p.states())
}

func TestEventsBehindATerminatedWorkflowNeedNoOtherEventOrReaper(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, harness.WithFlags(harness.Worker, "--reap-interval=24h"))
	p := newProbe(t, stack)
	p.OK(p.Send(&events.SessionSuspend{}))
	p.awaitWorkflow("a workflow at rest", func(s lifecycle.State) bool { return s.Task == nil && !s.Log.Unread && !s.Log.Behind })
	// So no doorbell is still to come.
	stack.Ingest.Stop()
	waiting := p.Exec("true")
	p.terminateWorkflow()
	p.OK(waiting)
}

func TestClosedSessionStaysClosedUntilOpened(t *testing.T) {
	p := onShared(t)
	open, write := &events.SessionOpen{Env: map[string]string{"OLD": "1"}}, &events.Exec{Command: shell("echo old | tee f")}
	p.SendAs("open", open, nil)
	p.SendAs("write", write, nil)
	p.OK(p.Send(&events.SessionClose{}))

	p.requireResult(p.Exec("true"), events.OutcomeRejected, events.ReasonSessionClosed)
	// Late duplicates get their old results, and revive nothing.
	p.SendAs("open", open, nil)
	p.SendAs("write", write, nil)
	require.Equal(t, events.OutcomeOK, p.AwaitResults("open", 2)[1].Outcome)
	require.Equal(t, "old\n", *p.AwaitResults("write", 2)[1].Stdout)
	require.Equal(t, "starting awake closing closed", p.states())
	require.Zero(t, p.sandboxCount())

	p.OK(p.Send(&events.SessionOpen{}))
	require.Equal(t, "fresh\n", p.Run(`ls; echo "fresh$OLD"`))
}

func TestReopeningProfile(t *testing.T) {
	p := onShared(t)
	p.SendAs("first", &events.Exec{Command: shell("touch f")}, map[string]string{"profile": "reopening"})
	p.OK(p.Send(&events.SessionClose{}))
	require.Empty(t, p.Run("ls"))
	require.Equal(t, "starting awake closing closed starting awake", p.states())
}

func TestForeignEventIsActivity(t *testing.T) {
	p := onShared(t)
	blocker := p.block()
	p.SendRaw(nil, []byte(`{"specversion":"1.0","id":"push","source":"test","type":"com.example.push","data":{"ref":"main"}}`))
	p.OK("push")
	require.Empty(t, p.Results(blocker), "it waited in the queue")
	copied := p.answer("the copy", func(a harness.Answer) bool { return a.Event.Type() == "com.example.push" })
	require.Equal(t, p.Source(), copied.Event.Source())
	require.JSONEq(t, `{"ref":"main"}`, string(copied.Event.Data()))

	p.OK(p.Send(&events.SessionSuspend{Force: true}))
	p.AwaitState(events.StateSuspended)
	p.SendRaw(nil, []byte(`{"specversion":"1.0","id":"again","source":"test","type":"com.example.push"}`))
	p.AwaitState(events.StateIdle)
}
