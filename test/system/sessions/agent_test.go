package sessions

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// endless is a turn that shows when it has begun, and requireEndlessStopped that it is over.
const endless = `echo $$ > pid; lullwake-runner emit org.example.begun; exec sleep 600`

func (p *probe) requireEndlessStopped() {
	p.t.Helper()
	p.Run(`[ -s pid ] && ! kill -0 $(cat pid)`)
}

func TestAnHTTPHarnessTakesTurnsAcrossSleep(t *testing.T) {
	p := withProfile(t, httpAgent).installAgent()
	answered := p.ask(http.StatusOK, `lullwake-runner emit org.example.progress 50; echo "{\"in\":\"$LULLWAKE_SESSION\"}"`)
	require.JSONEq(t, `{"in":"`+p.Address.Session+`"}`, string(p.OK(answered).Reply))
	require.Less(t, p.awaitEmitted(answered).Sequence, p.resultEvent(answered).Sequence)
	silent := p.ask(http.StatusNoContent, "true")
	require.Equal(t, events.Result{Outcome: events.OutcomeOK}, p.OK(silent))
	refused := p.ask(http.StatusInternalServerError, "echo no model")
	require.Contains(t, p.requireResult(refused, events.OutcomeFailed, "harness_error").Message, "no model")

	// The turn outlasts the idle timeout, and holds the queue.
	blocker := p.block()
	p.Send(&events.SessionOpen{IdleTimeout: duration(2 * time.Second)})
	accepted := p.ask(http.StatusAccepted, `sleep 4; touch finished; lullwake-runner emit --cause $TURN turn.done at-last`)
	next := p.Exec("ls finished")
	p.Send(&events.Cancel{ID: blocker})
	require.JSONEq(t, `"at-last"`, string(p.OK(accepted).Reply))
	p.OK(next)
	p.stateAfter(events.StateSuspended, p.resultEvent(next).Sequence)

	p.Send(&events.SessionOpen{IdleTimeout: duration(time.Hour)})
	woken := p.ask(http.StatusNoContent, "true")
	p.OK(woken)
	require.Equal(t, "starting awake suspending suspended resuming awake", p.states())
	require.Equal(t, lines("start", "start", answered, silent, refused, accepted, woken), p.Run("cat starts turns"))
}

func TestAnHTTPTurnIsCancelledOrLostAndTheNextIsTaken(t *testing.T) {
	p := withProfile(t, httpAgent).installAgent()
	var turns []string
	for _, status := range []int{http.StatusOK, http.StatusAccepted} {
		cancelled := p.ask(status, endless)
		p.awaitEmitted(cancelled)
		p.awaitRunning()
		p.OK(p.Send(&events.Cancel{ID: cancelled}))
		p.requireResult(cancelled, events.OutcomeCancelled, "")
		p.requireEndlessStopped()

		fatal := p.ask(status, "echo $$ > pid; echo last words >&2; kill -9 $PPID; exec sleep 600")
		require.Contains(t, p.requireResult(fatal, events.OutcomeLost, "harness_died").Message, "last words")
		p.requireEndlessStopped()
		turns = append(turns, cancelled, fatal)
	}

	runner := p.runnerPID()
	cutOff := p.ask(http.StatusOK, endless)
	p.awaitEmitted(cutOff)
	p.losePod(runner)
	require.Equal(t, events.OutcomeLost, p.Result(cutOff).Outcome)
	last := p.ask(http.StatusNoContent, "true")
	p.OK(last)
	require.Equal(t, lines(append(turns, cutOff, last)...), p.Run("cat turns"))
}

func TestAnHTTPTurnTimesOut(t *testing.T) {
	p := withProfile(t, httpAgent+"\nturnTimeout: 3s").installAgent()
	// On a slow machine a turn may time out before it has got anywhere.
	p.Await("a turn that begins in time", func() bool {
		p.requireResult(p.ask(http.StatusAccepted, endless), events.OutcomeTimeout, "")
		return p.emitted() != ""
	})
	p.requireEndlessStopped()
}

func TestATurnIsTakenOnceAcrossAWorkerKill(t *testing.T) {
	t.Parallel()
	p := newProbe(t, harness.Start(t, harness.WithConfig("profiles: {default: {"+httpAgent+"}}"), quickRecovery)).installAgent()
	const count = 150
	data, err := json.Marshal(map[string]any{"status": http.StatusOK, "run": emitNumbers(0, count) + "; echo over"})
	require.NoError(t, err)
	p.SendAs("first", &events.Prompt{Data: data}, nil)
	second := p.ask(http.StatusNoContent, "true")
	p.awaitEmitted("first")
	p.stack.Worker.Kill()
	p.SendAs("first", &events.Prompt{Data: data}, nil)
	p.stack.Worker.Start()

	require.JSONEq(t, `"over\n"`, string(p.OK("first").Reply))
	p.OK(second)
	require.Equal(t, lines("start", "first", second), p.Run("cat starts turns"))
	require.Equal(t, numbers(count), p.emitted())
	for _, a := range p.Answers() {
		if !isOwnType(a) {
			require.Equal(t, "first", a.Cause.ID)
			require.Less(t, a.Sequence, p.resultEvent("first").Sequence)
		}
	}
}

// lineAgent is a command harness that runs its turn's data, a string with nothing escaped.
const lineAgent = `harness:
  kind: command
  command: read -r event; line=${event#*'"data":"'}; eval "${line%%'"'*}"
`

func TestACommandHarnessRunsOncePerTurn(t *testing.T) {
	p := withProfile(t, lineAgent)
	p.Send(&events.SessionOpen{Env: map[string]string{"MODEL": "small"}})
	echoed := p.prompt("echo $event; echo $MODEL; exit 3")
	result := p.requireResult(echoed, events.OutcomeFailed, "")
	require.Equal(t, new(3), result.ExitCode)
	require.Regexp(t, `^\{.*"id":"`+echoed+`".*\}\nsmall\n$`, string(p.Output(echoed, events.Stdout)))

	streaming := p.prompt("echo $$ | tee pid; echo thinking; exec sleep 600")
	p.AwaitOutput(streaming, "thinking")
	p.Send(&events.Cancel{ID: streaming})
	p.requireResult(streaming, events.OutcomeCancelled, "")
	p.requireEndlessStopped()
}

func TestACommandTurnTimesOut(t *testing.T) {
	p := withProfile(t, lineAgent+"turnTimeout: 1s")
	require.Equal(t, "SIGTERM", p.requireResult(p.prompt("exec sleep 600"), events.OutcomeTimeout, "").Signal)
}

func TestATurnWithNoWorkingHarnessSaysWhy(t *testing.T) {
	t.Run("none", func(t *testing.T) {
		p := onShared(t)
		p.requireResult(p.prompt("hello"), events.OutcomeRejected, events.ReasonNoHarness)
		require.Zero(t, p.sandboxCount())
	})
	t.Run("left to a template that has none", func(t *testing.T) {
		p := withProfile(t, "harness: {kind: http}")
		require.Contains(t, p.requireResult(p.prompt("hello"), events.OutcomeRejected, events.ReasonNoHarness).Message, "LULLWAKE_HARNESS")
	})
	t.Run("never listens", func(t *testing.T) {
		p := withProfile(t, `harness: {kind: http, command: "echo no key; exit 1", readyTimeout: 1s}`)
		p.Run(`until grep -q 'no key' $LULLWAKE_LOGS/harness.log; do sleep 0.05; done`)
		require.Contains(t, p.requireResult(p.prompt("hello"), events.OutcomeFailed, "harness_not_ready").Message, "no key")
	})
}

func TestServersStartAgainOnEachWake(t *testing.T) {
	p := withProfile(t, `servers: {web: {command: "echo $$ > pid; echo $LULLWAKE_SESSION >> starts; exec sleep 600"}}`)
	want := ""
	requireAnotherStart := func() {
		t.Helper()
		want += p.Address.Session + "\n"
		p.Await("the server's start", func() bool { return len(p.Run("touch starts; cat starts")) >= len(want) })
		require.Equal(t, want, p.Run("kill -0 $(cat pid) && cat starts"))
	}
	requireAnotherStart()
	p.Run("kill $(cat pid)")
	requireAnotherStart()
	p.OK(p.Send(&events.SessionSuspend{}))
	requireAnotherStart()
	p.openIdling(time.Second)
	p.AwaitState(events.StateSuspended)
	p.AwaitState(events.StateSuspended)
}
