package sessions

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// in returns a fresh session of one of the tenants that have a quota. Each test has its own tenant.
func in(t *testing.T, stack *harness.Stack, tenant, name string) *probe {
	return closedWithTest(&probe{Session: harness.Probe(t, stack.Conn, events.Address{Tenant: tenant, Session: name}), t: t, stack: stack})
}

func sessionsOf(t *testing.T, tenant string) func(name string) *probe {
	t.Parallel()
	stack, run := shared.Stack(t), harness.UniqueName()
	// A test that is run again finds its tenant as it left it.
	idle := &probe{Session: harness.Probe(t, stack.Conn, events.Address{Tenant: tenant, Session: run}), t: t, stack: stack}
	idle.Await("earlier sessions to close", func() bool { return idle.tickets() == 0 })
	return func(name string) *probe { return in(t, stack, tenant, name+"-"+run) }
}

// tickets counts the slots that the session's tenant holds or waits for.
func (p *probe) tickets() int {
	p.t.Helper()
	js, err := jetstream.New(p.stack.Conn)
	require.NoError(p.t, err)
	stream, err := js.Stream(p.t.Context(), "KV_LULLWAKE_QUOTA")
	require.NoError(p.t, err)
	info, err := stream.Info(p.t.Context(), jetstream.WithSubjectFilter("$KV.LULLWAKE_QUOTA."+p.Tenant+".>"))
	require.NoError(p.t, err)
	return len(info.State.Subjects)
}

func (p *probe) closeByForce() {
	p.t.Helper()
	p.OK(p.Send(&events.SessionClose{Force: true}))
}

func TestOpenQuota(t *testing.T) {
	session := sessionsOf(t, "one-open")
	first, second := session("first"), session("second")
	// An alarm opens a session without giving it a sandbox.
	later := &events.SessionWake{After: duration(time.Hour)}
	first.OK(first.Send(later))

	second.SendAs("again", later, nil)
	require.Contains(t, second.requireResult("again", events.OutcomeRejected, events.ReasonQuota).Message, "may have 1 open")
	require.Empty(t, second.States())

	first.closeByForce()
	second.SendAs("again", later, nil)
	require.Equal(t, events.OutcomeOK, second.AwaitResults("again", 2)[1].Outcome)
	second.closeByForce()
	require.Zero(t, second.tickets())
}

func TestLifetimeClosesAQueuedSessionForGood(t *testing.T) {
	session := sessionsOf(t, "one-busy")
	holder, queued := session("holder"), session("queued")
	holder.block()
	opening := queued.Send(&events.SessionOpen{MaxLifetime: duration(time.Second)})
	queued.requireResult(opening, events.OutcomeRejected, events.ReasonSessionClosed)
	require.Equal(t, "lifetime", queued.lastState().Reason)
	holder.closeByForce()
	require.Zero(t, holder.tickets())
}

func TestQueuedSessionsAreServedInOrder(t *testing.T) {
	session := sessionsOf(t, "one-awake")
	holder, leaver := session("holder"), session("leaver")
	blocker := holder.block()
	holder.awaitRunning()

	withdrawn := leaver.Exec("true")
	require.Equal(t, events.ReasonQuota, leaver.AwaitState(events.StateQueued).Reason)
	var queue []*probe
	var work []string
	for _, name := range []string{"z", "a"} {
		p := session(name)
		queue, work = append(queue, p), append(work, p.Exec("true"))
		p.AwaitState(events.StateQueued)
	}
	leaver.OK(leaver.Send(&events.Cancel{ID: withdrawn}))
	leaver.AwaitState(events.StateSuspended)
	require.Zero(t, leaver.sandboxCount()+queue[0].sandboxCount())
	require.Equal(t, events.StateRunning, holder.lastState().State, "a session at work is never put to sleep")

	holder.OK(holder.Send(&events.Cancel{ID: blocker}))
	before := holder
	for i, p := range queue {
		p.OK(work[i])
		made := before.stateAfter(events.StateSuspended, 0)
		require.Equal(t, events.ReasonQuota, made.State.Reason)
		require.Less(t, made.Event.Time(), p.stateAfter(events.StateStarting, 0).Event.Time())
		before = p
	}
}

func TestTheLongestIdleSessionMakesRoom(t *testing.T) {
	session := sessionsOf(t, "two-awake")
	older, newer, third := session("older"), session("newer"), session("third")
	older.Run("true")
	newer.Run("echo kept > f")
	// The session that has been open longer is the one that was used last.
	older.Run("true")
	older.Await("both to be idle", func() bool {
		return older.lastState().State == events.StateIdle && newer.lastState().State == events.StateIdle
	})

	third.Run("true")
	require.Equal(t, "queued starting awake", third.states())
	require.Equal(t, "starting awake suspending suspended", newer.states())
	require.Equal(t, "starting awake", older.states())
	require.Equal(t, "kept\n", newer.Run("cat f"))
}

func TestTheWaitForASlotIsBounded(t *testing.T) {
	session := sessionsOf(t, "impatient")
	holder, waiter := session("holder"), session("waiter")
	holder.block()
	first, second := waiter.Exec("true"), waiter.Exec("true")
	require.Contains(t, waiter.requireResult(first, events.OutcomeRejected, events.ReasonQuota).Message, "within 2s")
	waiter.requireResult(second, events.OutcomeRejected, events.ReasonQuota)
	require.Equal(t, events.ReasonQuota, waiter.lastState().Reason)

	holder.closeByForce()
	waiter.Run("true")
}

func TestQuotasHoldWithSeveralWorkersAndACrash(t *testing.T) {
	t.Parallel()
	const awake, open, sessions = 2, 5, 7
	stack := harness.Start(t, quickRecovery,
		harness.WithConfig(fmt.Sprintf("tenants: {default: {quota: {open: %d, awake: %d}}}", open, awake)))
	stack.AddWorker()
	var all []*probe
	var sent sync.WaitGroup
	for i := range sessions {
		p := in(t, stack, "default", fmt.Sprint("s", i))
		all = append(all, p)
		sent.Go(func() { p.SendAs("work", &events.Exec{Command: shell("true")}, nil) })
	}
	sent.Wait()
	all[0].Await("a queued session", func() bool {
		return slices.ContainsFunc(all, func(p *probe) bool { return p.states() == "queued" })
	})
	stack.Worker.Kill()

	var changes []harness.Answer
	outcomes := map[string]int{}
	for _, p := range all {
		result := p.Result("work")
		outcomes[string(result.Outcome)+result.Reason]++
	}
	require.Equal(t, map[string]int{"ok": open, "rejectedquota": sessions - open}, outcomes)
	for _, p := range all {
		p.closeByForce()
		changes = append(changes, slices.DeleteFunc(slices.Clone(p.Answers()), func(a harness.Answer) bool { return a.State == nil })...)
	}
	slices.SortFunc(changes, func(a, b harness.Answer) int { return a.Event.Time().Compare(b.Event.Time()) })
	withPod, most := map[string]bool{}, 0
	for _, change := range changes {
		if delete(withPod, change.Event.Source()); change.State.State.HasPod() {
			withPod[change.Event.Source()] = true
		}
		most = max(most, len(withPod))
	}
	require.Equal(t, awake, most)
	require.Zero(t, all[0].tickets())
}

func TestATerminatedWorkflowKeepsNoSlot(t *testing.T) {
	session := sessionsOf(t, "terminating")
	holder, waiter := session("holder"), session("waiter")
	holder.stateAfter(events.StateIdle, holder.resultEvent(holder.Exec("true")).Sequence)
	require.NoError(t, holder.stack.TemporalClient.TerminateWorkflow(t.Context(), holder.workflowID(), "", "test"))
	waiter.Run("true")
	holder.AwaitState(events.StateSuspended)
}
