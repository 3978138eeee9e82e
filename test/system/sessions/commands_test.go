package sessions

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestEveryFieldOfExec(t *testing.T) {
	p := onShared(t)
	p.OK(p.Send(&events.SessionOpen{Env: map[string]string{"A": "session", "B": "session"}}))
	p.Run("mkdir sub")
	stdout := func(request *events.Exec) string {
		id := p.Send(request)
		p.OK(id)
		return string(p.Output(id, events.Stdout))
	}
	require.Equal(t, "a b|$HOME|", stdout(&events.Exec{Command: events.Command{Argv: []string{"printf", "%s|", "a b", "$HOME"}}}))
	require.Equal(t, "sub\n", stdout(&events.Exec{Command: shell(`basename "$(pwd)"`), Cwd: "sub"}))
	require.Equal(t, "session own\n", stdout(&events.Exec{Command: shell(`echo "$A $B"`), Env: map[string]string{"B": "own"}}))
	require.Equal(t, "text", stdout(&events.Exec{Command: shell("cat"), Stdin: "text"}))
	require.Equal(t, "\xff\x00", stdout(&events.Exec{Command: shell("cat"), StdinBase64: []byte{0xff, 0}}))
	require.Empty(t, p.Run("cat"))
	p.Run(`[ "$HOME" = "$LULLWAKE_WORKSPACE" ] && [ . -ef "$HOME" ]`)

	result := p.Result(p.Exec("echo out; echo err >&2; exit 7"))
	require.Equal(t, events.OutcomeFailed, result.Outcome)
	require.Equal(t, []any{7, "out\n", "err\n", false}, []any{*result.ExitCode, *result.Stdout, *result.Stderr, *result.Truncated})

	const traceParent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	p.SendAs("traced", &events.Exec{Command: shell(`printf %s "$TRACEPARENT"`)}, map[string]string{"traceparent": traceParent})
	require.Equal(t, traceParent, *p.OK("traced").Stdout)
	require.Equal(t, traceParent, p.resultEvent("traced").Cause.TraceParent)
}

// requireDead checks the processes whose ids are in the file pids. A zombie counts as alive.
func (p *probe) requireDead(count int) {
	p.t.Helper()
	verdicts := p.Run(`for pid in $(cat pids); do kill -0 $pid 2>/dev/null && echo alive || echo dead; done`)
	require.Equal(p.t, strings.Repeat("dead\n", count), verdicts)
}

func TestTimeoutEndsEveryChild(t *testing.T) {
	p := onShared(t)
	id := p.Send(&events.Exec{
		Command: shell(`sleep 100 & echo $! > pids; (trap '' TERM; exec sleep 100) & echo $! >> pids; echo $$ >> pids; sleep 100`),
		Timeout: duration(2 * time.Second),
	})
	require.Equal(t, events.OutcomeTimeout, p.Result(id).Outcome)
	p.requireDead(3)
}

func TestAChildThatHoldsThePipeDoesNotDelayTheResult(t *testing.T) {
	p := onShared(t)
	require.Equal(t, "hi\n", p.Run("sleep 600 & echo $! > pid; echo hi"))
	p.Run("kill -0 $(cat pid)")
}

func TestASignalIsNamed(t *testing.T) {
	p := onShared(t)
	result := p.requireResult(p.Exec("kill -KILL $$"), events.OutcomeFailed, "signal")
	require.Equal(t, "SIGKILL", result.Signal)
	require.Equal(t, 137, *result.ExitCode)

	if harness.OnKubernetes {
		// Only a pod has a memory limit.
		hog := p.Send(&events.Exec{Command: events.Command{Argv: []string{"dd", "if=/dev/zero", "of=/dev/null", "bs=1024M", "count=1"}}})
		p.requireResult(hog, events.OutcomeFailed, "oom_killed")
		require.Equal(t, "alive\n", p.Run("echo alive"))
	}
}

func TestPastTheOutputCapTheCommandGoesOn(t *testing.T) {
	p := onShared(t)
	p.SendAs("loud", &events.Exec{Command: shell("seq 0 99999; touch finished")}, map[string]string{"profile": "small"})
	result, all := p.OK("loud"), numbers(100000)
	require.True(t, *result.Truncated && result.Capped)
	require.EqualValues(t, len(all)-16<<10, result.StdoutOmitted)
	require.Equal(t, all[:1000], string(p.Output("loud", events.Stdout)))
	require.Equal(t, all[len(all)-16<<10:], *result.Stdout)
	require.Equal(t, "finished\n", p.Run("ls"))
}

func TestCancel(t *testing.T) {
	p := onShared(t)
	running := p.Exec("sleep 600 & echo $! $$ > pids; echo up; wait")
	p.AwaitOutput(running, "up")
	dropped, kept := p.Exec("touch dropped"), p.Exec("touch kept")

	p.OK(p.Send(&events.Cancel{ID: dropped}))
	require.Equal(t, events.OutcomeCancelled, p.Result(dropped).Outcome)
	p.requireResult(p.Send(&events.Cancel{ID: running, Source: "another"}), events.OutcomeFailed, "not_found")
	require.Empty(t, p.Results(running))

	p.OK(p.Send(&events.Cancel{ID: running}))
	require.Equal(t, events.OutcomeCancelled, p.Result(running).Outcome)
	p.OK(kept)
	p.requireDead(2)
	require.Equal(t, "kept\npids\n", p.Run("ls"))
	require.Len(t, p.Results(dropped), 1)
	p.requireResult(p.Send(&events.Cancel{ID: kept}), events.OutcomeOK, "already_finished")
}

func TestForcedCloseOvertakes(t *testing.T) {
	p := onShared(t)
	running, queued, open := p.block(), p.Exec("true"), p.Send(&events.SessionOpen{})
	p.OK(p.Send(&events.SessionClose{Force: true}))
	require.Equal(t, events.OutcomeCancelled, p.Result(running).Outcome)
	p.requireResult(queued, events.OutcomeRejected, events.ReasonSessionClosed)
	p.requireResult(open, events.OutcomeRejected, events.ReasonSessionClosed)
	p.requireNothingLeft(p.lastState().Sandbox)
}

func TestBackgroundWorkThatLetsTheSessionSleepIsCancelled(t *testing.T) {
	p := onShared(t)
	p.Send(&events.SessionOpen{IdleTimeout: duration(2 * time.Second)})
	server := p.Send(&events.Exec{Command: shell("while :; do echo tick; sleep 0.2; done"), Background: true, KeepAwake: new(false)})
	require.Equal(t, "idle", p.AwaitState(events.StateSuspended).Reason)
	require.Equal(t, events.OutcomeCancelled, p.Result(server).Outcome)
}

func TestConcurrentProfile(t *testing.T) {
	p := onShared(t)
	p.OK(p.Send(&events.SessionOpen{Profile: "parallel"}))
	var ids []string
	for i := range 4 {
		ids = append(ids, p.Exec(fmt.Sprintf("echo up %d; sleep 600", i)))
	}
	for _, id := range ids[:3] {
		p.AwaitOutput(id, "up")
	}
	// The fourth is over the limit, and starts once there is room.
	cancel := p.Send(&events.Cancel{ID: ids[1]})
	p.AwaitOutput(ids[3], "up")
	started := p.answer("its output", func(a harness.Answer) bool { return a.Output != nil && a.Cause.ID == ids[3] })
	require.Greater(t, started.Sequence, p.resultEvent(ids[1]).Sequence)
	p.OK(cancel)
	require.Empty(t, p.Results(ids[0]))
}

// More than a runner can hold at once.
func TestABacklogOfBackgroundCommands(t *testing.T) {
	t.Parallel()
	const count = 600
	stack := harness.Start(t, harness.Without(harness.Worker))
	p := newProbe(t, stack)
	var ids []string
	for range count {
		ids = append(ids, p.Send(&events.Exec{Command: shell("echo x >> f"), Background: true}))
	}
	// A suspend waits for all of them.
	suspend := p.Send(&events.SessionSuspend{})
	stack.Worker.Start()
	for _, id := range ids {
		p.OK(id)
	}
	p.OK(suspend)
	require.Equal(t, strings.Repeat("x\n", count), p.Run("cat f"))
}

func TestLargeResultsOfConcurrentWorkDoNotJamTheRunner(t *testing.T) {
	p := onShared(t)
	p.OK(p.Send(&events.SessionOpen{Profile: "parallel"}))
	// These take six bytes each in JSON, so the names fill a listing to its limit.
	p.Run(`pad=$(printf '%0200d' 0 | tr 0 '<'); i=0; while [ $i -lt 600 ]; do : > "$pad$i"; i=$((i+1)); done`)
	var ids []string
	for range 12 {
		ids = append(ids, p.Send(&events.FileList{}))
	}
	for _, id := range ids {
		result := p.OK(id)
		require.True(t, *result.Truncated)
		require.NotEmpty(t, result.Entries)
	}
}
