package sessions

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/session/lifecycle"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/test/harness"
)

func TestWithoutTheWatcherEverythingStillWorks(t *testing.T) {
	t.Parallel()
	story(newProbe(t, harness.Start(t, sluggish(t), harness.Without(harness.Watcher), harness.WithFlags(harness.Worker, "--fallback-read=2s"))))
}

// With the fallback read an hour away, nothing but the watcher's signals can end a wait.
func TestTheWatcherEndsTheWaits(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, sluggish(t), harness.WithFlags(harness.Worker, "--fallback-read=1h"))
	story(newProbe(t, stack))

	p := newProbe(t, stack)
	p.Run("true")
	p.OK(p.Send(&events.SessionSuspend{}))
	stack.Watcher.Stop()
	id := p.Exec("true")
	p.awaitSandboxPhase(sandbox.PhaseReady)
	p.awaitWorkflow("a workflow that waits for the watcher", func(s lifecycle.State) bool {
		return s.Phase == lifecycle.Starting && s.Accepted && s.Task == nil
	})
	require.Empty(t, p.Results(id))
	stack.Watcher.Start()
	p.OK(id)
}

func TestAnAwakeSessionNeedsNeitherTemporalNorANewStream(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, harness.OwnTemporal(), harness.WithFlags(harness.Worker, "--heartbeat-timeout=10m"))
	p := newProbe(t, stack)
	p.Run("true")
	serving := p.awaitWorkflow("Serve", func(s lifecycle.State) bool { return s.Task != nil && s.Task.Kind == signals.Serve })

	stack.Temporal.Freeze()
	for i := range 20 {
		require.Equal(t, fmt.Sprintln(i), p.Run(fmt.Sprint("echo ", i)))
	}
	stack.Temporal.Thaw()
	// A Serve task opens one stream, and this is still the same task.
	after := p.awaitWorkflow("the status", func(lifecycle.State) bool { return true })
	require.Equal(t, serving.Task.Fence, after.Task.Fence)
}

func TestAFrozenWorkerThatComesBackRunsNothingTwice(t *testing.T) {
	t.Parallel()
	const count = 30
	stack := harness.Start(t, quickRecovery)
	p := newProbe(t, stack)
	var ids []string
	for i := range count {
		ids = append(ids, p.Exec(fmt.Sprintf("echo %d >> order; sleep 0.1", i)))
	}
	p.OK(ids[2])
	stack.Worker.Freeze()
	stack.AddWorker()
	p.OK(ids[count/2])
	stack.Worker.Thaw()
	for _, id := range ids {
		p.OK(id)
	}
	require.Equal(t, numbers(count), p.Run("cat order"))
}

func TestRestartsLoseNothing(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, harness.OwnNATS(), quickRecovery)
	p := newProbe(t, stack)
	const lines = 40
	printing := p.Exec(fmt.Sprintf("i=0; while [ $i -lt %d ]; do echo $i; i=$((i+1)); sleep 0.2; done", lines))
	p.AwaitOutput(printing, "0\n")
	var queued []string
	for i, process := range []*harness.Process{stack.Worker, stack.Ingest, stack.NATS} {
		queued = append(queued, p.Exec(fmt.Sprintf("echo %d >> order", i)))
		process.Stop()
		process.Start()
	}
	p.OK(printing)
	require.Equal(t, numbers(lines), string(p.Output(printing, events.Stdout)))
	for _, id := range queued {
		p.OK(id)
	}
	require.Equal(t, numbers(len(queued)), p.Run("cat order"))
	require.Equal(t, "starting awake", p.states())
}

func TestCancelledCreate(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, quickRecovery, sluggish(t))
	created := func(s sandbox.Status) bool { return s.Phase != sandbox.PhaseAbsent }

	killed := newProbe(t, stack)
	id := killed.Exec("true")
	killed.awaitSandbox("the claim", created)
	stack.Worker.Kill()
	stack.Worker.Start()
	killed.OK(id)
	require.Equal(t, 1, killed.sandboxCount())

	closed := newProbe(t, stack)
	id = closed.Exec("sleep 600")
	closed.awaitSandbox("the claim", created)
	closed.OK(closed.Send(&events.SessionClose{Force: true}))
	require.Contains(t, []events.Outcome{events.OutcomeRejected, events.OutcomeCancelled}, closed.Result(id).Outcome)
	require.Zero(t, closed.sandboxCount())
}

func TestPodLost(t *testing.T) {
	p := onShared(t)
	p.Run("echo kept > f")
	runner := p.runnerPID()
	running, queued := p.Exec("echo x >> starts; echo up; sleep 600"), p.Exec("cat f starts")
	p.AwaitOutput(running, "up")
	epoch := p.lastState().Epoch
	p.losePod(runner)

	require.Equal(t, events.OutcomeLost, p.Result(running).Outcome)
	require.Equal(t, "kept\nx\n", *p.OK(queued).Stdout)
	require.Greater(t, p.lastState().Epoch, epoch)
}

func TestWorkspaceLost(t *testing.T) {
	p := onShared(t)
	p.Run("echo precious > f")
	p.OK(p.Send(&events.SessionSuspend{}))
	_, err := p.provider().Delete(t.Context(), p.ref())
	require.NoError(t, err)
	require.Equal(t, "workspace_lost", p.AwaitState(events.StateClosed).Reason)
	p.requireResult(p.Exec("cat f"), events.OutcomeRejected, events.ReasonSessionClosed)
}

func TestStartFailure(t *testing.T) {
	t.Parallel()
	options := []harness.Option{harness.WithConfig("profiles: {default: {pool: no-such-pool, startTimeout: 2s}}")}
	explanation := "no-such-pool"
	if !harness.OnKubernetes {
		options = append(options, harness.WithFlags(harness.Worker, "--local-runner=false"))
		explanation = "runner"
	}
	p := newProbe(t, harness.Start(t, options...))

	command := &events.Exec{Command: shell("true")}
	p.SendAs("again", command, nil)
	second := p.Exec("true")
	require.Contains(t, p.requireResult("again", events.OutcomeRejected, events.ReasonStartFailed).Message, explanation)
	p.requireResult(second, events.OutcomeRejected, events.ReasonStartFailed)

	// The same id is a new attempt, and a close behind it is not turned away with it.
	p.SendAs("again", command, nil)
	p.OK(p.Send(&events.SessionClose{}))
	require.Len(t, p.Results("again"), 2)
	require.Equal(t, "starting failed starting failed closing closed", p.states())
	p.Await("both failed sandboxes to be gone", func() bool { return p.sandboxCount() == 0 })
}

// The silence outlasts the heartbeat timeout and the runner stream's own.
func TestSilenceIsNotTakenForDeath(t *testing.T) {
	p := onShared(t)
	result := p.OK(p.Exec("sleep 25"))
	require.GreaterOrEqual(t, *result.DurationMs, (25 * time.Second).Milliseconds())
	require.Equal(t, "starting awake", p.states())
}

// With two ingests, the doorbell of a later event can come first. The reader may skip ahead only
// as far as that doorbell's floor.
func TestADoorbellOutOfOrderSkipsNoEvent(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t)
	p := newProbe(t, stack)
	p.OK(p.Send(&events.SessionSuspend{}))
	streams, err := store.Open(t.Context(), stack.Conn)
	require.NoError(t, err)
	stack.Ingest.Stop()
	p.awaitWorkflow("a workflow at rest", func(s lifecycle.State) bool { return s.Task == nil && !s.Log.Unread && !s.Log.Behind })

	p.Exec("echo 0 >> order")
	second := p.Exec("echo 1 >> order; cat order")
	record, err := streams.Record(t.Context(), p.Address)
	require.NoError(t, err)
	settled := record.Input.Sequence
	bell := signals.Doorbell{First: settled + 2, Floor: settled}
	require.NoError(t, ring.Ring(t.Context(), stack.TemporalClient, ring.DefaultTaskQueue, p.Address, bell))
	require.Equal(t, numbers(2), *p.OK(second).Stdout)
}

func TestAFloodOfForcedStopsStillCloses(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t)
	p := newProbe(t, stack)
	p.Run("true")
	stack.Worker.Stop()
	var last string
	for range 70 {
		last = p.Send(&events.SessionSuspend{Force: true})
	}
	closing := p.Send(&events.SessionClose{Force: true})
	stack.Worker.Start()
	p.requireResult(last, events.OutcomeRejected, events.ReasonTooLarge)
	p.OK(closing)
}
