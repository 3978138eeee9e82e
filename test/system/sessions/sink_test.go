package sessions

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// emitNumbers is a line that emits events whose ids count up, and notes each that was accepted.
func emitNumbers(from, to int) string {
	// Under the race detector, each emit would otherwise linger for a second.
	const emit = "GORACE=atexit_sleep_ms=0 lullwake-runner emit --id $i org.example.count"
	// It slows down in the end, or on a busy machine the test would never catch up with it.
	const loop = `i=%d; while [ $i -lt %d ] && ` + emit + `; do echo $i >> accepted; i=$((i+1)); [ $i -lt %d ] || sleep 0.2; done`
	return fmt.Sprintf(loop, from, to, from+100)
}

func TestAnEmittedEventNamesItsOwnSessionAndCause(t *testing.T) {
	p := onShared(t)
	other := newProbe(t, p.stack)
	other.Run("true")
	agentSubject, err := p.stack.Conn.SubscribeSync(p.OutSubject(events.KindAgent))
	require.NoError(t, err)
	const traceParent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	emit := "lullwake-runner emit --source " + other.Source() + " --subject " + other.Address.Session
	p.SendAs("work", &events.Exec{Command: shell(emit + ` --id note org.example.note '{"n":1}' && ` + emit + " --id end session.close")},
		map[string]string{"correlationid": "flow", "traceparent": traceParent})
	p.OK("work")

	note := p.awaitEmitted("work")
	require.Equal(t, "note "+p.Source(), note.Event.ID()+" "+note.Event.Source())
	require.Equal(t, p.resultEvent("work").Cause, note.Cause)
	require.JSONEq(t, `{"n":1}`, string(note.Event.Data()))
	msg, err := agentSubject.NextMsg(harness.Patience)
	require.NoError(t, err)
	require.Contains(t, string(msg.Data), "org.example.note")

	p.OK("end")
	require.Equal(t, events.StateClosed, p.lastState().State)
	other.Run("true")
	require.Equal(t, "starting awake", other.states())
	require.Empty(t, other.emitted())
}

func TestTheSinkHoldsToTheProfile(t *testing.T) {
	p := withProfile(t, "{maxEventSize: 2000, eventRate: 1}")
	for line, want := range map[string]string{
		"seq 1000 | lullwake-runner emit org.example.large -":           "at most 2000 bytes",
		`lullwake-runner emit dev.lullwake.result '{"outcome":"ok"}'`:   "may not send",
		`lullwake-runner emit dev.lullwake.state '{"state":"closed"}'`:  "may not send",
		`lullwake-runner emit dev.lullwake.exec '{"command":"whoami"}'`: "may not send",
	} {
		require.Contains(t, *p.requireResult(p.Exec(line), events.OutcomeFailed, "").Stderr, want)
	}
	// One a second, and the first at once.
	require.GreaterOrEqual(t, *p.OK(p.Exec(emitNumbers(0, 4))).DurationMs, int64(3000))
	require.Equal(t, numbers(4), p.emitted())
}

func TestAcceptedEventsArriveInOrderAcrossSuspendsAndALostPod(t *testing.T) {
	p := withProfile(t, "eventRate: 1000")
	const many = 1 << 20
	suspend := func(int) { p.OK(p.Send(&events.SessionSuspend{})) }
	for _, interrupt := range []func(runner int){suspend, p.losePod, suspend} {
		runner, from := p.runnerPID(), strings.Count(p.emitted(), "\n")
		// Nothing waits for this emitter, which is at work when the sandbox stops.
		p.Run("(" + emitNumbers(from, many) + ") > /dev/null 2>&1 &")
		p.Await("more events", func() bool { return strings.Count(p.emitted(), "\n") > from+10 })
		epoch := p.lastState().Epoch
		interrupt(runner)
		p.Await("the next pod", func() bool {
			return p.Result(p.Exec("true")).Outcome == events.OutcomeOK && p.lastState().Epoch > epoch
		})

		accepted, arrived := strings.Fields(p.Run("cat accepted")), p.emitted()
		require.Equal(t, numbers(strings.Count(arrived, "\n")), arrived)
		require.Subset(t, strings.Fields(arrived), accepted)
	}
}

func TestAnAlarmThatAnAgentSetsStartsItsNextTurn(t *testing.T) {
	p := withProfile(t, lineAgent)
	p.OK(p.prompt("lullwake-runner emit --id nap session.suspend; lullwake-runner emit --id later --after 2s prompt 'echo awake'"))
	p.OK("nap")
	require.Equal(t, new("awake\n"), p.alarmResult("later").Stdout)
	require.Equal(t, "starting awake suspending suspended resuming awake", p.states())
}
