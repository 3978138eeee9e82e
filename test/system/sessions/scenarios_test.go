package sessions

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/test/harness"
)

// TestOneWholeSession is what make test-session runs on Kubernetes.
func TestOneWholeSession(t *testing.T) {
	story(onShared(t))
}

// TestScenarios runs the main scenarios as shipped, and again with continue-as-new forced at
// several intervals, which shows up any state that is lost between two runs.
func TestScenarios(t *testing.T) {
	t.Parallel()
	for _, steps := range []int{0, 1, 3, 7} {
		name := fmt.Sprintf("ContinueAfter%d", steps)
		if steps == 0 {
			name = "AsShipped"
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := []harness.Option{harness.OwnTemporal(), quickRecovery, sluggish(t)}
			if steps > 0 {
				options = append(options, harness.WithFlags(harness.Worker, fmt.Sprintf("--continue-after=%d", steps)))
			}
			stack := harness.Start(t, options...)
			run := func(t *testing.T, name string, parallel bool, scenario func(*probe)) {
				t.Run(name, func(t *testing.T) {
					if parallel {
						t.Parallel()
					}
					p := newProbe(t, stack)
					scenario(p)
					if steps > 0 {
						p.requireContinued()
					}
				})
			}
			// These stop processes, so they have the stack to themselves.
			run(t, "WorkerKilled", false, workerKilled)
			run(t, "WorkerDown", false, func(p *probe) { backlog(p, stack.Worker) })
			run(t, "TemporalDown", false, func(p *probe) { backlog(p, stack.Temporal) })

			run(t, "Story", true, story)
			run(t, "AroundTheIdleDeadline", true, aroundTheIdleDeadline)
			run(t, "WakeRacesSuspend", true, wakeRacesSuspend)
			run(t, "NoSuspendAtWork", true, noSuspendAtWork)
			run(t, "SlowNeighbour", true, slowNeighbour)
		})
	}
}

// requireContinued checks that the workflow goes on in new runs, as it was told to.
func (p *probe) requireContinued() {
	p.t.Helper()
	p.Await("a run that continues another", func() bool {
		history := p.stack.TemporalClient.GetWorkflowHistory(p.t.Context(), p.workflowID(), "", false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		require.True(p.t, history.HasNext())
		first, err := history.Next()
		require.NoError(p.t, err)
		if first.GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId() != "" {
			return true
		}
		// A scenario may be shorter than the interval. Each of these is one more step.
		require.NoError(p.t, p.stack.TemporalClient.SignalWorkflow(p.t.Context(), p.workflowID(), "", ring.DoorbellSignal, signals.Doorbell{Control: true}))
		return false
	})
}

// story is the main job: run, sleep, wake with the files, and close leaving nothing.
func story(p *probe) {
	t := p.t
	opened := p.Send(&events.SessionOpen{IdleTimeout: duration(3 * time.Second), Env: map[string]string{"GREETING": "hello"}})
	first := p.Exec(`echo "$GREETING" > note; cat note`)
	p.OK(opened)
	require.Equal(t, "hello\n", *p.OK(first).Stdout)
	before := p.awaitSandboxPhase(sandbox.PhaseReady)

	asleep := p.AwaitState(events.StateSuspended)
	require.Equal(t, "idle", asleep.Reason)
	require.Equal(t, before.Name, asleep.Sandbox)
	require.Contains(t, []events.Launch{events.LaunchWarm, events.LaunchCold}, asleep.Launch)
	require.Empty(t, p.awaitSandboxPhase(sandbox.PhaseSuspended).PodUID)
	if harness.OnKubernetes {
		require.False(t, p.exists(pods, asleep.Sandbox), "a suspended session has a pod")
		volume, err := p.core().PersistentVolumeClaims(namespace).Get(t.Context(), "workspace-"+asleep.Sandbox, metav1.GetOptions{})
		require.NoError(t, err)
		require.Equal(t, corev1.ClaimBound, volume.Status.Phase)
	}

	p.openIdling(time.Hour)
	require.Equal(t, "hello hello\n", p.Run(`echo "$(cat note) $GREETING"`))
	awake, after := p.lastState(), p.awaitSandboxPhase(sandbox.PhaseReady)
	require.Equal(t, events.LaunchResume, awake.Launch)
	require.Equal(t, asleep.Epoch+1, awake.Epoch)
	require.Equal(t, before.UID, after.UID)
	require.NotEqual(t, before.PodUID, after.PodUID)
	require.Equal(t, 1, p.sandboxCount())

	p.OK(p.Send(&events.SessionClose{}))
	p.requireNothingLeft(awake.Sandbox)
	require.Equal(t, "starting awake suspending suspended resuming awake closing closed", p.states())
	require.NoError(t, p.stack.TemporalClient.GetWorkflow(t.Context(), p.workflowID(), "").Get(t.Context(), nil))
}

func workerKilled(p *probe) {
	t := p.t
	command := &events.Exec{Command: shell("echo x >> f; echo started; sleep 5; echo done")}
	p.SendAs("once", command, nil)
	p.AwaitOutput("once", "started")
	p.stack.Worker.Kill()
	p.SendAs("once", command, nil)
	p.stack.Worker.Start()
	result := p.OK("once")
	p.SendAs("once", command, nil)

	require.Equal(t, 0, *result.ExitCode)
	require.Equal(t, "started\ndone\n", string(p.Output("once", events.Stdout)))
	require.Equal(t, "x\n", p.Run("cat f"))
	require.Equal(t, []events.Result{result, result, result}, p.Results("once"))
}

// backlog sends 200 events while a process is down.
func backlog(p *probe, down *harness.Process) {
	const count = 200
	down.Kill()
	var ids []string
	for i := range count {
		ids = append(ids, p.Exec(fmt.Sprintf("echo %d >> order", i)))
	}
	down.Start()
	for _, id := range ids {
		p.OK(id)
	}
	require.Equal(p.t, numbers(count), p.Run("cat order"))
}

// aroundTheIdleDeadline aims an event at each of several moments before and after the deadline.
// Here the sleeps are the subject: wherever an event lands, it has to run once.
func aroundTheIdleDeadline(p *probe) {
	const idle = time.Second
	p.openIdling(idle)
	offsets := []int{-100, -10, 0, 15, 40, 150, 600}
	for i, offset := range offsets {
		id := p.Exec(fmt.Sprintf("echo %d >> log", i))
		p.OK(id)
		time.Sleep(time.Until(p.resultEvent(id).Event.Time().Add(idle + time.Duration(offset)*time.Millisecond)))
	}
	// The last lands as soon as the suspend is under way.
	last := p.Exec(fmt.Sprintf("echo %d >> log", len(offsets)))
	p.stateAfter(events.StateSuspending, p.resultEvent(last).Sequence)
	require.Equal(p.t, numbers(len(offsets)+1), p.Run("cat log"))
}

func wakeRacesSuspend(p *probe) {
	p.Run("true")
	old := p.lastState().Epoch
	release := p.linger()
	suspend := p.Send(&events.SessionSuspend{})
	p.AwaitState(events.StateSuspending)
	racer := p.Exec("echo x >> f; rm -f linger")
	require.Equal(p.t, events.StateSuspending, p.lastState().State, "the event came too late to race")
	release()

	p.OK(suspend)
	p.OK(racer)
	require.Equal(p.t, old+1, p.lastState().Epoch)
	require.Equal(p.t, "x\n", p.Run("cat f"))
	require.Equal(p.t, "starting awake suspending suspended resuming awake", p.states())
}

// noSuspendAtWork also stays silent for longer than the idle and heartbeat timeouts.
func noSuspendAtWork(p *probe) {
	p.Send(&events.SessionOpen{IdleTimeout: duration(time.Second)})
	id := p.Exec("sleep 5; echo ok")
	require.Equal(p.t, "ok\n", *p.OK(id).Stdout)
	require.Greater(p.t, p.stateAfter(events.StateSuspending, 0).Sequence, p.resultEvent(id).Sequence)
}

func slowNeighbour(p *probe) {
	slow := newProbe(p.t, p.stack)
	blocker := slow.block()
	for range 20 {
		slow.Exec("true")
	}
	require.Equal(p.t, "free\n", p.Run("echo free"))
	require.Empty(p.t, slow.Results(blocker))
}
