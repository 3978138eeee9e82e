package sessions

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/lifecycle"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/test/harness"
)

func (p *probe) openDozing(idle, length time.Duration) {
	p.t.Helper()
	p.OK(p.Send(&events.SessionOpen{IdleTimeout: duration(idle), DozeFor: duration(length)}))
}

func (p *probe) doze(force bool) {
	p.t.Helper()
	p.OK(p.Send(&events.SessionSuspend{Depth: events.DepthDoze, Force: force}))
	p.AwaitState(events.StateDozing)
}

// startCounter leaves a process behind that holds a number only in its memory. count asks it for the next.
func (p *probe) startCounter() (count func() string) {
	p.t.Helper()
	p.Run(`mkfifo ask answer; setsid sh -c 'while read -r _ < ask; do n=$((n+1)); echo $n > answer; done' >/dev/null 2>&1 &`)
	return func() string { return p.Run("echo > ask; cat answer") }
}

func TestADozerKeepsItsProcessesAndStandsStill(t *testing.T) {
	p := onShared(t)
	count := p.startCounter()
	require.Equal(t, "1\n", count())
	runner := p.runnerPID()
	p.Run(`(while :; do date +%s >> ticks; sleep 0.2; done >/dev/null 2>&1 &); until [ -s ticks ]; do sleep 0.05; done`)
	awake := p.lastState()
	p.openDozing(time.Second, time.Hour)
	require.Equal(t, "idle", p.AwaitState(events.StateDozing).Reason)
	p.openDozing(time.Hour, 2*time.Hour)
	status := p.status()
	require.Equal(t, events.StateDozing, status.State, "changing its timers woke it")
	assert.Equal(t, status.ChangedAt.Add(2*time.Hour), status.SuspendsAt)

	p.requireAtRest()
	const rest = 3 * time.Second
	if harness.OnKubernetes {
		time.Sleep(rest)
	} else {
		p.Await("a spell in which the runner is never scheduled", func() bool {
			before := timesScheduled(t, runner)
			time.Sleep(rest)
			return timesScheduled(t, runner) == before
		})
	}
	woken := time.Now()
	require.Equal(t, "2\n", count())
	for tick := range strings.FieldsSeq(p.Run("cat ticks")) {
		second, err := strconv.ParseInt(tick, 10, 64)
		require.NoError(t, err)
		require.False(t, second > status.ChangedAt.Unix() && second < woken.Unix(), "a process ran during the doze")
	}
	assert.Equal(t, "starting awake dozing awake", p.states())
	status = p.status()
	assert.Equal(t, []any{awake.Epoch, awake.Sandbox, runner}, []any{status.Epoch, status.Sandbox, p.runnerPID()})
	assert.GreaterOrEqual(t, time.Duration(status.Dozed), rest)
	assert.Zero(t, status.SuspendsAt)
}

// requireAtRest waits until a dozer has only its timer, and checks that it costs the servers no more.
func (p *probe) requireAtRest() {
	p.t.Helper()
	p.awaitWorkflow("a workflow with nothing to do before the doze ends", func(s lifecycle.State) bool {
		_, effects := lifecycle.Step(s, time.Now().Add(time.Minute))
		return s.Phase == lifecycle.Dozing && s.Task == nil && effects.Task == nil
	})
	workflow, err := p.stack.TemporalClient.DescribeWorkflow(p.t.Context(), p.workflowID(), "")
	require.NoError(p.t, err)
	require.Empty(p.t, workflow.RawResponse.GetPendingActivities())
	js, err := jetstream.New(p.stack.Conn)
	require.NoError(p.t, err)
	input, err := js.Stream(p.t.Context(), events.InStream)
	require.NoError(p.t, err)
	consumers := input.ListConsumers(p.t.Context())
	for consumer := range consumers.Info() {
		require.NotContains(p.t, fmt.Sprint(consumer.Config), p.Address.Session)
	}
	require.NoError(p.t, consumers.Err())
}

var contextSwitches = regexp.MustCompile(`ctxt_switches:\s*\d+`)

// timesScheduled changes whenever any thread of a process runs, as for a stream's heartbeat.
func timesScheduled(t *testing.T, pid int) (counts string) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
	require.NoError(t, err)
	for _, thread := range threads {
		status, err := os.ReadFile(thread)
		require.NoError(t, err)
		counts += fmt.Sprint(contextSwitches.FindAllString(string(status), -1))
	}
	return counts
}

func TestWhateverWakesASleeperThawsADozer(t *testing.T) {
	v := visiting(t).withSite()
	count := v.startCounter()
	epoch := v.lastState().Epoch
	shell := v.terminal(client.TerminalOptions{})
	shell.typeIn("word=kept; sleep 600 & echo st''arted\n")
	shell.await("started")
	held := v.dial(v.mirror)

	wakers := []struct {
		name string
		wake func()
	}{
		{"activity", func() {
			v.SendRaw(nil, []byte(`{"specversion":"1.0","id":"push","source":"test","type":"com.example.push"}`))
		}},
		{"an alarm", func() { v.alarmResult(v.Send(alarm("soon", time.Second, ""))) }},
		{"a port request", func() { require.Contains(t, v.get(v.web, "/page"), "200 GET /page") }},
		{"a connection from before", func() {
			got, err := mirrored(held, []byte("still here"))
			require.NoError(t, err)
			require.Equal(t, "still here", string(got))
		}},
		{"a new terminal", func() {
			require.NoError(t, v.terminal(client.TerminalOptions{Command: events.Command{Line: "true"}}).end())
		}},
		{"a key in a terminal from before", func() {
			shell.typeIn("jobs; echo $word!\n")
			shell.await("kept!")
			require.Contains(t, shell.text(), "Running")
			require.NotContains(t, shell.text(), "Stopped")
		}},
	}
	for i, waker := range wakers {
		v.doze(false)
		waker.wake()
		v.Await(waker.name+" to thaw it", func() bool { return v.lastState().State.TakesWork() })
		require.Equal(t, fmt.Sprintln(i+1), count(), waker.name)
	}
	assert.Equal(t, "starting awake"+strings.Repeat(" dozing awake", len(wakers)), v.states())
	assert.Equal(t, epoch, v.lastState().Epoch)
}

const saveOnTerm = `trap "sleep 0.5; echo $1 >> saved; exit" TERM; sleep 600 & touch $1; echo up; wait`

func TestADozeEndsInASuspendThatLetsProcessesSave(t *testing.T) {
	p := onShared(t)
	p.Run("echo '" + saveOnTerm + "' > save; sh save stray >/dev/null 2>&1 & until [ -e stray ]; do sleep 0.05; done")
	work := p.Send(&events.Exec{Command: shell("exec sh save work"), Background: true, KeepAwake: new(false)})
	p.AwaitOutput(work, "up")
	epoch := p.lastState().Epoch
	p.openDozing(time.Second, 2*time.Second)
	require.Equal(t, "idle", p.AwaitState(events.StateSuspended).Reason)
	require.Equal(t, events.OutcomeCancelled, p.Result(work).Outcome)
	require.Equal(t, "starting awake dozing suspending suspended", p.states())
	assert.Equal(t, "stray\nwork\n", p.Run("touch saved; sort saved"))
	assert.Greater(t, p.lastState().Epoch, epoch)
}

func TestAForcedDozeFreezesWorkWithItsTimeout(t *testing.T) {
	p := onShared(t)
	const timeout = 10 * time.Second
	p.Run("true")
	work := p.Send(&events.Exec{Command: shell("echo up; until [ -e go ]; do sleep 0.05; done; echo done"), Timeout: duration(timeout), Background: true})
	p.AwaitOutput(work, "up")
	p.doze(true)
	time.Sleep(timeout)
	require.Empty(t, p.Results(work))
	p.Run("touch go")
	require.Equal(t, "up\ndone\n", *p.OK(work).Stdout)

	// Neither a cancel nor a close needs force to end frozen work.
	work = p.block()
	p.doze(true)
	p.OK(p.Send(&events.Cancel{ID: work}))
	require.Equal(t, events.OutcomeCancelled, p.Result(work).Outcome)
	work = p.block()
	p.doze(true)
	p.OK(p.Send(&events.SessionClose{}))
	require.Equal(t, events.OutcomeCancelled, p.Result(work).Outcome)
	p.requireNothingLeft(p.lastState().Sandbox)
}

func TestADozerThatLosesItsPodIsSuspended(t *testing.T) {
	p := onShared(t)
	runner := p.runnerPID()
	work := p.Exec("echo $$ > pid; echo up; sleep 600")
	p.AwaitOutput(work, "up")
	p.doze(true)
	p.losePod(runner)
	require.Equal(t, "pod_lost", p.AwaitState(events.StateSuspended).Reason)
	require.Equal(t, events.OutcomeLost, p.Result(work).Outcome)
	p.awaitSandboxPhase(sandbox.PhaseSuspended)
	require.Equal(t, "starting awake dozing suspending suspended", p.states())
	require.NotEmpty(t, p.Run("cat pid"))
	if !harness.OnKubernetes {
		require.NotContains(t, p.Run("cat /proc/$(cat pid)/stat; true"), ") T ", "a process was left frozen")
	}
}

func TestAnEphemeralSessionNeverDozes(t *testing.T) {
	p := onShared(t)
	p.OK(p.Send(&events.SessionOpen{Profile: "ephemeral"}))
	p.requireResult(p.Send(&events.SessionSuspend{Depth: events.DepthDoze}), events.OutcomeRejected, events.ReasonConflict)
	p.openDozing(time.Second, time.Hour)
	p.AwaitState(events.StateClosed)
	require.Equal(t, "starting awake closing closed", p.states())
}

func TestADozerMakesRoomInItsTenantsQuota(t *testing.T) {
	session := sessionsOf(t, "one-dozing")
	dozer, other := session("dozer"), session("other")
	dozer.Run("true")
	dozer.doze(false)
	other.Run("true")
	require.Equal(t, "quota", dozer.AwaitState(events.StateSuspended).Reason)
}

func TestADozerOutlivesItsWorker(t *testing.T) {
	t.Parallel()
	v := newVisitor(t, harness.Start(t, quickRecovery))
	count := v.startCounter()
	v.doze(false)
	v.requireAtRest()
	v.stack.Worker.Kill()
	v.stack.Worker.Start()
	require.Equal(t, "1\n", count())

	// A terminal loses its tunnel with the worker, and wakes the session to get it back.
	shell := v.terminal(client.TerminalOptions{})
	shell.typeIn("word=kept; echo st''arted\n")
	shell.await("started")
	v.doze(false)
	v.requireAtRest()
	v.stack.Worker.Kill()
	v.stack.Worker.Start()
	shell.typeIn("echo $word!\n")
	shell.await("kept!")
	require.Equal(t, "2\n", count())
	require.Equal(t, "starting awake dozing awake dozing awake", v.states())
}
