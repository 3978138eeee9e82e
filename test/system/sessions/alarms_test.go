package sessions

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/lifecycle"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func alarm(name string, after time.Duration, eventType string) *events.SessionWake {
	wake := &events.SessionWake{Name: name, After: duration(after)}
	if eventType != "" {
		wake.Event = fmt.Appendf(nil, `{"type":%q,"data":{"alarm":%q}}`, eventType, name)
	}
	return wake
}

// alarmResult waits for the result of the wake that an alarm has sent.
func (p *probe) alarmResult(id string) *events.Result {
	p.t.Helper()
	return p.answer("the alarm "+id, func(a harness.Answer) bool {
		return a.Result != nil && a.Cause.Source == p.Source() && a.Cause.CorrelationID == id
	}).Result
}

func (p *probe) sendForeign(id, eventType string) {
	p.t.Helper()
	p.SendRaw(nil, fmt.Appendf(nil, `{"specversion":"1.0","id":%q,"source":%q,"type":%q,"data":{"n":1}}`, id, harness.Source, eventType))
}

func (p *probe) agentEvent(eventType string) harness.Answer {
	p.t.Helper()
	return p.answer("an event of type "+eventType, func(a harness.Answer) bool { return a.Event.Type() == eventType })
}

func TestAnAlarmSurvivesSleepAndRestarts(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, harness.OwnTemporal(), harness.WithConfig(profiles), quickRecovery)
	p := newProbe(t, stack)
	p.OK(p.Send(&events.SessionOpen{Profile: "echoing"}))
	p.OK(p.Send(&events.SessionSuspend{}))
	set := p.Send(alarm("tomorrow", 5*time.Second, events.TypePrompt))
	p.OK(set)
	stack.Worker.Kill()
	stack.Temporal.Kill()
	stack.Temporal.Start()
	stack.Worker.Start()

	var handed struct {
		ID, Type string
		Data     struct{ Alarm string }
	}
	require.NoError(t, json.Unmarshal([]byte(*p.alarmResult(set).Stdout), &handed))
	require.Equal(t, set+" dev.lullwake.prompt tomorrow", handed.ID+" "+handed.Type+" "+handed.Data.Alarm)
	require.Equal(t, "starting awake suspending suspended resuming awake", p.states())
	require.Equal(t, "turn\n", p.Run("cat turns"))
	require.Empty(t, p.status().Alarms)
}

func TestAlarmsAreSetAtOnceReplacedAndCancelled(t *testing.T) {
	p := onShared(t)
	blocker := p.block()
	replaced := p.Send(alarm("check", time.Hour, "org.example.replaced"))
	stopped := p.Send(&events.SessionWake{At: time.Now().Add(30 * time.Minute)})
	p.OK(replaced)
	p.OK(stopped)
	pending := p.status().Alarms
	require.Len(t, pending, 2)
	require.Equal(t, []string{stopped, replaced}, []string{pending[0].ID, pending[1].ID})

	require.Empty(t, p.OK(p.Send(&events.Cancel{ID: stopped})).Reason)
	kept := p.Send(alarm("check", time.Second, "org.example.kept"))
	p.OK(kept)
	p.Await("the alarm to go off", func() bool { return len(p.status().Alarms) == 0 })
	require.Equal(t, "already_finished", p.OK(p.Send(&events.Cancel{ID: kept})).Reason)

	// With no harness its event is activity, for an agent outside the sandbox.
	p.Send(&events.Cancel{ID: blocker})
	require.JSONEq(t, `{"alarm":"check"}`, string(p.agentEvent("org.example.kept").Event.Data()))
	require.Equal(t, events.OutcomeOK, p.alarmResult(kept).Outcome)
}

func TestAnAlarmNeedsNoSandboxAndEndsWithItsSession(t *testing.T) {
	p := onShared(t)
	p.requireResult(p.Send(alarm("", time.Hour, events.TypePrompt)), events.OutcomeRejected, events.ReasonNoHarness)
	p.OK(p.Send(alarm("", time.Hour, "")))
	p.AwaitState(events.StateSuspended)
	p.awaitWorkflow("a timer for the alarm", func(s lifecycle.State) bool { return s.Task == nil && !s.Facts.AlarmAt.IsZero() })
	require.Zero(t, p.sandboxCount())

	// The second alarm does not overtake the close, and so belongs to the next life.
	p.Send(&events.SessionClose{})
	p.Send(&events.SessionOpen{})
	next := p.Send(alarm("", 2*time.Hour, ""))
	p.OK(next)
	pending := p.status().Alarms
	require.Len(t, pending, 1)
	require.Equal(t, next, pending[0].ID)
}

func TestForeignTypesAreTurnsOrActivity(t *testing.T) {
	p := onShared(t)
	p.OK(p.Send(&events.SessionOpen{Profile: "echoing"}))
	blocker := p.block()
	p.sendForeign("turn", "org.example.comment")
	p.sendForeign("exception", "org.example.noise.loud")
	p.sendForeign("activity", "org.example.noise.quiet")

	p.OK("activity")
	require.Equal(t, "activity", p.agentEvent("org.example.noise.quiet").Cause.ID)
	require.Empty(t, p.Results("turn"), "a turn waits in the queue")
	p.Send(&events.Cancel{ID: blocker})
	require.Contains(t, *p.OK("turn").Stdout, `"org.example.comment"`)
	require.Contains(t, *p.OK("exception").Stdout, `"org.example.noise.loud"`)
	require.Less(t, p.resultEvent("turn").Sequence, p.resultEvent("exception").Sequence)
}

func TestAnAgentSetsItsOwnAlarmAndGoesToSleep(t *testing.T) {
	p := onShared(t)
	emit := func(id, eventType, data string) string {
		return fmt.Sprintf("lullwake-runner emit --id %s %s '%s'", id, eventType, data)
	}
	p.Run(emit("later", events.TypeSessionWake, `{"after":"1h"}`) + " && " + emit("sleep", events.TypeSessionSuspend, `{}`))
	p.OK("sleep")
	status := p.status()
	require.Equal(t, events.StateSuspended, status.State)
	require.Len(t, status.Alarms, 1)
	require.Equal(t, p.Source()+" later", status.Alarms[0].Source+" "+status.Alarms[0].ID)
	require.Positive(t, status.Awake)
	require.Zero(t, status.Asleep)

	p.Run(emit("done", events.TypeSessionClose, `{}`))
	p.OK("done")
	require.Positive(t, p.status().Asleep)
}

func TestWhatASessionSentItselfEndsWithIt(t *testing.T) {
	p := onShared(t)
	blocker := p.block()
	p.Send(&events.SessionClose{})
	reopening := p.Send(&events.SessionOpen{})
	// This is how an agent's request, or an alarm, joins the queue.
	p.SendRaw(nil, fmt.Appendf(nil, `{"specversion":"1.0","id":"late","source":%q,"type":%q}`, p.Source(), events.TypeSessionClose))
	p.Send(&events.Cancel{ID: blocker})

	p.OK(reopening)
	late := p.answer("its own request", func(a harness.Answer) bool { return a.Result != nil && a.Cause.ID == "late" })
	require.Equal(t, events.ReasonSessionClosed, late.Result.Reason)
	p.Run("true")
}
