package sessions

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/test/harness"
)

var unscheduled = harness.WithFlags(harness.Worker, "--reap-interval=0")

func TestReaperByHand(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, unscheduled, quickRecovery, harness.WithFlags(harness.Worker, "--fallback-read=1s"))
	named := func(name string) *probe { return &probe{Session: stack.Session(t, name), t: t, stack: stack} }
	healthy, asleep, awake := named("healthy"), named("asleep"), named("awake")
	unread, ticket, orphan, robbed := named("unread"), named("ticket"), named("orphan"), named("robbed")

	healthy.sleepOn("kept")
	asleep.sleepOn("expiring")
	robbed.sleepOn("lost")
	ticket.closeFully()
	orphan.closeFully()
	running := awake.Exec("echo up; sleep 3")
	awake.AwaitOutput(running, "up")
	stack.Worker.Stop()
	queued, first := awake.Exec("echo queued"), unread.Send(&events.SessionSuspend{})
	unread.awaitExecution(enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING)
	// From here on nothing but the reaper can start a workflow.
	stack.Ingest.Stop()
	stack.Watcher.Stop()
	for _, p := range []*probe{asleep, awake, unread} {
		p.terminateWorkflow()
	}
	asleep.rewriteRecord(func(r *record.Record) { r.MaxLifetime = time.Millisecond })
	awake.rewriteRecord(func(r *record.Record) { r.IdleTimeout = time.Second })
	_, err := ticket.openStore().Join(t.Context(), store.OpenLine, ticket.Address)
	require.NoError(t, err)
	_, err = orphan.provider().Create(t.Context(), sandbox.Spec{Ref: orphan.ref(), Pools: catalog.DefaultProfile().Pools})
	require.NoError(t, err)
	_, err = robbed.provider().Delete(t.Context(), robbed.ref())
	require.NoError(t, err)
	robbed.awaitSandboxPhase(sandbox.PhaseAbsent)
	strangersRemain := orphan.plantStrangers()
	require.NoError(t, orphan.Publish(&nats.Msg{Subject: "$KV.LULLWAKE_SESSIONS.default.a-newer", Data: []byte(`{"version":99}`)}))
	require.NoError(t, orphan.Publish(&nats.Msg{Subject: named("garbage").InSubject(), Data: []byte("not an event")}))

	expected := []string{
		"skip session default/a-newer: default.a-newer in LULLWAKE_SESSIONS has format 99",
		"rouse session default/asleep: it is open and has no workflow",
		"rouse session default/awake: it is open and has no workflow",
		"rouse session default/garbage: it has unread events and has no workflow",
		"rouse session default/unread: it has unread events and has no workflow",
		"rouse session default/ticket: it holds a quota ticket and has no workflow",
		"notify session default/robbed: its sandbox is gone",
		"trim the input of default/healthy",
		"delete sandbox 1 of default/orphan in " + namespace + ": the session was closed",
	}
	before, history := storedMessages(t, stack), healthy.execution().GetHistoryLength()
	planned, _ := reapByHand(t, stack, "--dry-run", "--delete-unaccounted")
	require.Equal(t, before, storedMessages(t, stack))
	require.Equal(t, 1, orphan.sandboxCount())
	require.Equal(t, enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED, asleep.execution().GetStatus())

	done, code := reapByHand(t, stack, "--delete-unaccounted")
	require.Equal(t, 1, code, "a pass that skips something fails")
	require.Equal(t, strings.ReplaceAll(planned, "would ", ""), done)
	for _, line := range expected {
		require.Contains(t, planned, "would "+line)
	}
	require.Equal(t, history, healthy.execution().GetHistoryLength())

	stack.Worker.Start()
	require.Equal(t, "lifetime", asleep.AwaitState(events.StateClosed).Reason)
	require.Equal(t, "up\n", *awake.OK(running).Stdout)
	awake.OK(queued)
	require.Equal(t, "idle", awake.AwaitState(events.StateSuspended).Reason)
	unread.OK(first)
	require.Equal(t, "workspace_lost", robbed.AwaitState(events.StateClosed).Reason)
	ticket.awaitExecution(enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED)
	held, err := ticket.openStore().HoldsTicket(t.Context(), ticket.Address)
	require.NoError(t, err)
	require.False(t, held)
	named("garbage").awaitExecution(enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED)
	orphan.awaitSandboxPhase(sandbox.PhaseAbsent)
	require.NoError(t, strangersRemain())
	require.Equal(t, 1, healthy.sandboxCount())
}

func TestReaperKeepsStorageBounded(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, unscheduled)
	p := newProbe(t, stack)
	weekLater := func() time.Time { return time.Now().Add(record.Remembered) }
	// ran sends a command, and reports whether it ran rather than having its old result sent again.
	ran := func(id string) bool {
		earlier := len(p.Results(id))
		p.SendAs(id, &events.Exec{Command: shell("touch " + id)}, nil)
		require.Equal(t, events.OutcomeOK, p.AwaitResults(id, earlier+1)[earlier].Outcome)
		return strings.Contains(p.Run("ls; rm -f "+id), id)
	}

	require.True(t, ran("first"))
	p.closeFully()
	p.OK(p.Send(&events.SessionOpen{}))
	p.reapAt(weekLater().Add(-time.Hour))
	require.False(t, ran("first"), "an id is remembered for a week after the close")
	require.True(t, ran("second"))
	p.reapAt(weekLater())
	require.True(t, ran("first"), "and no longer")
	require.False(t, ran("second"), "unless it is from the present life")

	// Of the lives before, only the last one's close is left, since it is answered after it happens.
	for life := range 3 {
		p.closeFully()
		p.OK(p.Send(&events.SessionOpen{}))
		p.Run("true")
		p.OK(p.Send(&events.SessionSuspend{}))
		p.awaitAsleep()
		p.reapAt(weekLater())
		want := map[string]uint64{"KV_LULLWAKE_SESSIONS": 1, "KV_LULLWAKE_LEDGER": 4, "KV_LULLWAKE_QUOTA": 1}
		require.Equal(t, want, storedMessages(t, stack), "life %d", life)
	}

	p.closeFully()
	p.reapAt(weekLater().Add(-time.Hour))
	p.requireResult(p.Exec("true"), events.OutcomeRejected, events.ReasonSessionClosed)
	p.awaitExecution(enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED)
	p.reapAt(weekLater())
	require.Empty(t, storedMessages(t, stack))
	require.True(t, ran("second"), "a forgotten name counts as new")
}

func TestReaperOnScheduleOutlivesEmptyServers(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, harness.OwnNATS(), harness.OwnTemporal(), quickRecovery, harness.WithFlags(harness.Worker, "--reap-interval=2s"))
	p, other := newProbe(t, stack), newProbe(t, stack)
	p.sleepOn("precious")

	// The worker makes the schedule again, and that the session's workflow.
	stack.LoseTemporal()
	p.awaitAsleep()
	require.Contains(t, stack.Worker.Log(), "the Temporal namespace is new")
	require.Contains(t, stack.Worker.Log(), "rouse session "+p.Address.String())
	require.Equal(t, "precious", p.Run("cat f"))
	p.OK(p.Send(&events.SessionSuspend{}))
	p.awaitAsleep()
	other.Run("true")
	workspaces := []string{p.awaitSandboxPhase(sandbox.PhaseSuspended).UID, other.awaitSandboxPhase(sandbox.PhaseReady).UID}

	comeBackEmpty(t, stack.NATS, "nats")
	for i, q := range []*probe{p, other} {
		left := fmt.Sprintf("leave sandbox 1 of %s in %s: there is no record", q.Address, namespace)
		q.Await("two passes that leave the sandbox", func() bool { return strings.Count(stack.Worker.Log(), left) >= 2 })
		q.awaitSandbox("the same workspace", func(s sandbox.Status) bool { return s.UID == workspaces[i] && s.Phase != sandbox.PhaseDeleting })
	}

	// A new worker's settings replace the schedule's.
	stack.Worker.Stop()
	schedule := stack.TemporalClient.ScheduleClient().GetHandle(t.Context(), "lullwake-reaper/lullwake")
	p.runWorkerUntil(time.Second, true, "a dry run each second", func(log string) bool {
		now, err := schedule.Describe(t.Context())
		return err == nil && now.Schedule.Spec.Intervals[0].Every == time.Second && strings.Contains(log, "would leave sandbox")
	})
	p.runWorkerUntil(0, false, "the schedule to go", func(string) bool {
		_, err := schedule.Describe(t.Context())
		_, gone := errors.AsType[*serviceerror.NotFound](err)
		return gone
	})

	out, code := reapByHand(t, stack, "--delete-unaccounted")
	require.Zero(t, code)
	require.Contains(t, out, "delete sandbox 1 of "+p.Address.String())
	p.awaitSandboxPhase(sandbox.PhaseAbsent)
	other.awaitSandboxPhase(sandbox.PhaseAbsent)
}

func TestASandboxThatOutlivedItsRecordCountsAsUsed(t *testing.T) {
	t.Parallel()
	p := newProbe(t, harness.Start(t, unscheduled))
	p.sleepOn("precious")
	created := p.awaitSandboxPhase(sandbox.PhaseSuspended).Created
	p.terminateWorkflow()
	streams := p.openStore()
	record, err := streams.Record(t.Context(), p.Address)
	require.NoError(t, err)
	require.NoError(t, streams.ForgetRecord(t.Context(), p.Address, record))
	p.Await("more time than clocks may differ by", func() bool { return time.Since(created) > 6*time.Second })

	require.Equal(t, "precious", p.Run("cat f"))
	require.Equal(t, events.LaunchResume, p.lastState().Launch)
}
