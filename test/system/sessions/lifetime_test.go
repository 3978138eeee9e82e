package sessions

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/session/lifecycle"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// endLifeSoon gives the session a lifetime that is about to run out.
func (p *probe) endLifeSoon() {
	p.t.Helper()
	p.Await("a lifetime that is not past when it arrives", func() bool {
		lifetime := time.Since(p.status().OpenedAt) + 2*time.Second
		return p.Result(p.Send(&events.SessionOpen{MaxLifetime: duration(lifetime)})).Reason != events.ReasonConflict
	})
}

func TestLifetimeClosesARunningSession(t *testing.T) {
	p := onShared(t)
	running := p.Send(&events.Exec{Command: shell("echo up; sleep 600"), Background: true})
	p.AwaitOutput(running, "up")
	p.endLifeSoon()
	closed := p.AwaitState(events.StateClosed)
	require.Equal(t, "lifetime", closed.Reason)
	require.Equal(t, events.OutcomeCancelled, p.Result(running).Outcome)
	p.requireNothingLeft(closed.Sandbox)
}

func TestLifetimeClosesASleepingSession(t *testing.T) {
	p := onShared(t)
	p.sleepOn("doomed")
	p.endLifeSoon()
	closed := p.AwaitState(events.StateClosed)
	require.Equal(t, "lifetime", closed.Reason)
	require.Equal(t, "starting awake suspending suspended closing closed", p.states())
	p.requireNothingLeft(closed.Sandbox)
}

func TestOnlyAnEphemeralSessionClosesUnasked(t *testing.T) {
	p := onShared(t)
	p.Run("true")
	require.Zero(t, p.status().MaxLifetime)
	require.Zero(t, p.status().ClosesAt)

	ephemeral := newProbe(t, p.stack)
	ephemeral.OK(ephemeral.Send(&events.SessionOpen{Profile: "ephemeral"}))
	status := ephemeral.status()
	require.Equal(t, 48*time.Hour, status.ClosesAt.Sub(status.OpenedAt))
}

func TestATimerThatHasAlreadyRunOutIsRejected(t *testing.T) {
	p := onShared(t)
	p.sleepOn("kept")
	for _, open := range []*events.SessionOpen{{MaxLifetime: duration(time.Nanosecond)}, {MaxAsleep: duration(time.Nanosecond)}} {
		result := p.requireResult(p.Send(open), events.OutcomeRejected, events.ReasonConflict)
		require.Contains(t, result.Message, "would delete its workspace at once")
	}
	require.Equal(t, "kept", p.Run("cat f"))
}

func TestMaxAsleepCountsOnlyUnbrokenSleep(t *testing.T) {
	p := onShared(t)
	p.OK(p.Send(&events.SessionOpen{MaxAsleep: duration(time.Hour)}))
	require.Zero(t, p.status().ClosesAt, "it is awake")
	p.sleepOn("kept")
	status := p.status()
	require.Equal(t, time.Hour, status.ClosesAt.Sub(status.ChangedAt))

	p.Run("true")
	p.OK(p.Send(&events.SessionOpen{MaxAsleep: duration(time.Second)}))
	require.Equal(t, "kept", p.Run("sleep 2; cat f"))
	asleep := p.resultEvent(p.Send(&events.SessionSuspend{}))
	closing := p.stateAfter(events.StateClosing, asleep.Sequence)
	require.Equal(t, "asleep", closing.State.Reason)
	p.requireNothingLeft(p.AwaitState(events.StateClosed).Sandbox)
	require.Equal(t, "starting awake suspending suspended resuming awake suspending suspended closing closed", p.states())
}

// replaceWorkflow edits the record and the workflow of a sleeper, as if time had passed.
func (p *probe) replaceWorkflow(editRecord func(*record.Record), editState func(*lifecycle.State)) {
	p.t.Helper()
	state := p.awaitWorkflow("a workflow at rest", func(s lifecycle.State) bool {
		return s.Phase == lifecycle.Asleep && s.Task == nil && !s.Log.Unread && !s.Facts.Amended
	})
	p.terminateWorkflow()
	p.rewriteRecord(editRecord)
	editState(&state)
	_, err := p.stack.TemporalClient.ExecuteWorkflow(p.t.Context(),
		client.StartWorkflowOptions{ID: p.workflowID(), TaskQueue: ring.DefaultTaskQueue}, ring.WorkflowType, state)
	require.NoError(p.t, err)
}

// outliveTheOldDefault leaves a session as the first release would have, 48 hours after it opened.
func (p *probe) outliveTheOldDefault() {
	p.t.Helper()
	p.OK(p.Send(&events.SessionOpen{MaxLifetime: duration(48 * time.Hour)}))
	p.sleepOn("kept")
	p.replaceWorkflow(
		func(r *record.Record) { r.OpenedAt, r.LifetimeChosen = r.OpenedAt.Add(-48*time.Hour), false },
		func(s *lifecycle.State) { s.Facts.CloseAt = s.Facts.CloseAt.Add(-48 * time.Hour) })
	p.Await("the lifetime to go, or end", func() bool {
		status := p.status()
		return status.MaxLifetime == 0 || status.State != events.StateSuspended
	})
	require.Equal(p.t, "starting awake suspending suspended", p.states())
}

func TestTheOldDefaultLifetimeDeletesNothing(t *testing.T) {
	p := onShared(t)
	p.outliveTheOldDefault()
	require.Equal(t, "kept", p.Run("cat f"))
}

func TestAnEventThatIsWaitingBeatsMaxAsleep(t *testing.T) {
	p := onShared(t)
	p.OK(p.Send(&events.SessionOpen{MaxAsleep: duration(time.Hour)}))
	p.sleepOn("kept")
	p.OK(p.Send(&events.SessionWake{After: duration(time.Minute)}))
	// Both fell due while no worker ran.
	p.replaceWorkflow(
		func(r *record.Record) {
			r.ChangedAt, r.Alarms[0].At = r.ChangedAt.Add(-2*time.Hour), r.Alarms[0].At.Add(-2*time.Hour)
		},
		func(s *lifecycle.State) { s.Log.Unread = true })
	p.Await("a wake or a close", func() bool { return p.lastState().State != events.StateSuspended })
	require.Equal(t, "kept", p.Run("cat f"))
}

func TestAnAlarmThatTheSessionWouldNotLiveToHearIsRejected(t *testing.T) {
	p := onShared(t)
	after := func(d time.Duration) string { return p.Send(&events.SessionWake{After: duration(d)}) }
	p.OK(p.Send(&events.SessionOpen{MaxLifetime: duration(time.Hour)}))
	closes := p.status().OpenedAt.Add(time.Hour).UTC().Format(time.RFC3339)
	require.Contains(t, p.requireResult(after(2*time.Hour), events.OutcomeRejected, events.ReasonConflict).Message, closes)
	require.Empty(t, p.status().Alarms)

	// It does not overtake the open that makes room for it.
	blocker := p.block()
	p.Send(&events.SessionOpen{MaxLifetime: duration(0), MaxAsleep: duration(3 * time.Hour)})
	waiting := after(2 * time.Hour)
	p.OK(p.Send(&events.Cancel{ID: blocker}))
	p.OK(waiting)

	p.OK(after(4 * time.Hour))
	require.Contains(t, p.requireResult(after(8*time.Hour), events.OutcomeRejected, events.ReasonConflict).Message, "maxAsleep")

	// Nor may a timer be lowered under one that is pending.
	lowered := p.Send(&events.SessionOpen{MaxLifetime: duration(3 * time.Hour)})
	require.Contains(t, p.requireResult(lowered, events.OutcomeRejected, events.ReasonConflict).Message, "cancel that first")
}

func TestAnEphemeralSessionWaitsForItsAlarm(t *testing.T) {
	p := onShared(t)
	p.OK(p.Send(&events.SessionOpen{Profile: "ephemeral"}))
	p.OK(p.Send(alarm("soon", 4*time.Second, "org.example.rang")))
	p.openIdling(time.Second)
	require.Equal(t, "idle", p.AwaitState(events.StateClosed).Reason)
	require.NotEmpty(t, p.emitted(), "the alarm never went off")
}
