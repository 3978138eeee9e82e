package sessions

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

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
