// Package sessions holds the promises against the real services, NATS and Temporal. Sandboxes are
// local, or with the build tag "cluster" pods on Kubernetes.
package sessions

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/session/lifecycle"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

const profiles = `
profiles:
  default: {}
  parallel: {concurrent: true, maxConcurrent: 3}
  reopening: {reopen: true}
  small: {maxOutput: 1000, maxEventSize: 4096}
  limited: {limits: {idleTimeout: 10m, maxLifetime: 1h, commandTimeout: 1m, volumeSize: 1Gi, resources: {memory: 1Gi}}}
  ephemeral: {ephemeral: true}
  quiet: {eventRate: 1}
  echoing:
    harness: {kind: command, command: "echo turn >> turns; cat"}
    types: {"org.example.noise.*": activity}
tenants:
  default: {profiles: [default, parallel, reopening, small, limited, ephemeral, echoing, quiet]}
  one-open: {profiles: default, quota: {open: 1}}
  one-awake: {profiles: default, quota: {awake: 1}}
  one-busy: {profiles: default, quota: {awake: 1}}
  one-dozing: {profiles: default, quota: {awake: 1}}
  two-awake: {profiles: default, quota: {awake: 2}}
  impatient: {profiles: default, quota: {awake: 1, wait: 2s}}
  few-snapshots: {profiles: default, quota: {snapshots: 2Mi}}
  terminating: {profiles: default, quota: {awake: 1}}
`

// quickRecovery spares the tests that kill a worker most of the wait for its heartbeat.
var quickRecovery = harness.WithFlags(harness.Worker, "--heartbeat-timeout=4s")

// shared is for tests that disturb no process. In make test-cluster it is the dev overlay.
var shared = harness.Share(harness.InPodsIfAsked(), harness.WithConfig(profiles), quickRecovery,
	harness.WithFlags(harness.Ingest, "--max-queued=40"))

func TestMain(m *testing.M) { harness.Main(m) }

// probe is a session and the stack that it lives in.
type probe struct {
	*harness.Session
	t     *testing.T
	stack *harness.Stack
}

// newProbe returns a fresh session, which is closed with the test so that its pod is freed.
func newProbe(t *testing.T, stack *harness.Stack) *probe {
	return closedWithTest(&probe{Session: stack.NewSession(t), t: t, stack: stack})
}

func closedWithTest(p *probe) *probe {
	p.t.Cleanup(func() {
		if !p.t.Failed() {
			p.Send(&events.SessionClose{Force: true})
		}
	})
	return p
}

// onShared runs the test in parallel, with a fresh session on the shared stack.
func onShared(t *testing.T) *probe {
	t.Parallel()
	return newProbe(t, shared.Stack(t))
}

func duration(d time.Duration) *events.Duration { return new(events.Duration(d)) }

func shell(line string) events.Command { return events.Command{Line: line} }

func (p *probe) openIdling(timeout time.Duration) {
	p.t.Helper()
	p.OK(p.Send(&events.SessionOpen{IdleTimeout: duration(timeout)}))
}

// block starts a command that holds the queue until it is cancelled.
func (p *probe) block() string {
	p.t.Helper()
	id := p.Exec("echo blocking; sleep 600")
	p.AwaitOutput(id, "blocking")
	return id
}

func (p *probe) requireResult(id string, outcome events.Outcome, reason string) events.Result {
	p.t.Helper()
	result := p.Result(id)
	require.Equal(p.t, string(outcome)+"/"+reason, string(result.Outcome)+"/"+result.Reason, result.Message)
	return result
}

// states lists the states so far, with each awake period as one "awake".
func (p *probe) states() string {
	var names []string
	for _, change := range p.States() {
		name := string(change.State)
		if change.State == events.StateRunning || change.State == events.StateIdle {
			name = "awake"
		}
		if len(names) == 0 || name != "awake" || names[len(names)-1] != name {
			names = append(names, name)
		}
	}
	return strings.Join(names, " ")
}

func (p *probe) lastState() events.StateChange {
	p.t.Helper()
	states := p.States()
	require.NotEmpty(p.t, states)
	return states[len(states)-1]
}

// awaitRunning waits for work to have lasted long enough to be announced.
func (p *probe) awaitRunning() {
	p.t.Helper()
	p.Await("the state running", func() bool { return p.lastState().State == events.StateRunning })
}

// answer returns the first answer that matches, waiting for it.
func (p *probe) answer(what string, matches func(harness.Answer) bool) (found harness.Answer) {
	p.t.Helper()
	p.Await(what, func() bool {
		for _, found = range p.Answers() {
			if matches(found) {
				return true
			}
		}
		return false
	})
	return found
}

func (p *probe) resultEvent(id string) harness.Answer {
	p.t.Helper()
	return p.answer("the result of "+id, func(a harness.Answer) bool { return a.Result != nil && a.Cause.ID == id })
}

// stateAfter returns the first change to a state that follows a place in the output stream.
func (p *probe) stateAfter(state events.State, sequence uint64) harness.Answer {
	p.t.Helper()
	return p.answer("the state "+string(state), func(a harness.Answer) bool {
		return a.State != nil && a.State.State == state && a.Sequence > sequence
	})
}

func (p *probe) client() *client.Client {
	p.t.Helper()
	c, err := client.Connect(p.stack.NATSURL, p.Tenant)
	require.NoError(p.t, err)
	p.t.Cleanup(func() { c.Close() })
	return c
}

func (p *probe) status() events.Status {
	p.t.Helper()
	status, err := p.client().Session(p.Address.Session).Status(p.t.Context())
	require.NoError(p.t, err)
	return status
}

func (p *probe) workflowID() string { return ring.WorkflowID(p.Address) }

// awaitWorkflow waits until the workflow's status query gives a state that is accepted.
func (p *probe) awaitWorkflow(what string, accept func(lifecycle.State) bool) (state lifecycle.State) {
	p.t.Helper()
	p.Await(what, func() bool {
		ctx, cancel := context.WithTimeout(p.t.Context(), 5*time.Second)
		defer cancel()
		state = lifecycle.State{}
		reply, err := p.stack.TemporalClient.QueryWorkflow(ctx, p.workflowID(), "", ring.StatusQuery)
		return err == nil && reply.Get(&state) == nil && accept(state)
	})
	return state
}

// numbers is the lines 0 to n-1.
func numbers(n int) string {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintln(&lines, i)
	}
	return lines.String()
}
