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
