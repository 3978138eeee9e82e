package telemetry

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"

	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// awaitFound waits until a query, as typed in Temporal's UI, finds just these sessions.
func awaitFound(t *testing.T, stack *harness.Stack, query string, sessions ...*harness.Session) {
	t.Helper()
	var want []string
	for _, session := range sessions {
		want = append(want, ring.WorkflowID(session.Address))
	}
	eventually(t, func(c *assert.CollectT) {
		page, err := stack.TemporalClient.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{Query: query})
		require.NoError(c, err)
		var found []string
		for _, execution := range page.Executions {
			found = append(found, execution.Execution.WorkflowId)
		}
		assert.ElementsMatch(c, want, found, query)
	})
}

func TestWorkflowsAreFoundByTenantAndState(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, harness.WithConfig(twoTenants), harness.WithFlags(harness.Worker, "--continue-after=3"))
	of := func(tenant, name string) *harness.Session {
		session := harness.Probe(t, stack.Conn, events.Address{Tenant: tenant, Session: name})
		session.Run("true")
		return session
	}
	awake, asleep, others := of("acme", "a"), of("acme", "b"), of("default", "a")
	suspend(asleep)

	const running = "ExecutionStatus = 'Running' AND "
	awaitFound(t, stack, running+"LullwakeTenant = 'acme'", awake, asleep)
	awaitFound(t, stack, running+"LullwakeState = 'awake'", awake, others)
	awaitFound(t, stack, running+"LullwakeTenant = 'acme' AND LullwakeState = 'suspended'", asleep)
	asleep.OK(asleep.Send(&events.SessionClose{}))
	awaitFound(t, stack, "ExecutionStatus = 'Completed' AND LullwakeTenant = 'acme' AND LullwakeState = 'closed'", asleep)
}

func TestAHistoryReadsAsTheSessionsStory(t *testing.T) {
	t.Parallel()
	stack := shared.Stack(t)
	session := stack.NewSession(t)
	for range 3 {
		session.Run("true")
	}
	suspend(session)
	session.Run("true")
	session.OK(session.Send(&events.SessionClose{}))

	text := func(payload *commonpb.Payload) (s string) {
		require.NoError(t, converter.GetDefaultDataConverter().FromPayload(payload, &s))
		return s
	}
	var states, summaries []string
	history := stack.TemporalClient.GetWorkflowHistory(t.Context(), ring.WorkflowID(session.Address), "", true, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for history.HasNext() {
		event, err := history.Next()
		require.NoError(t, err)
		switch event.EventType {
		case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED, enumspb.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED:
			summaries = append(summaries, text(event.GetUserMetadata().GetSummary()))
		case enumspb.EVENT_TYPE_UPSERT_WORKFLOW_SEARCH_ATTRIBUTES:
			states = append(states, text(event.GetUpsertWorkflowSearchAttributesEventAttributes().SearchAttributes.IndexedFields[ring.StateAttribute]))
		}
	}
	assert.Equal(t, []string{"starting", "awake", "suspending", "suspended", "resuming", "awake", "closing", "closed"}, states,
		"the attribute is written when it changes, and not for a command")
	assert.Subset(t, summaries, []string{
		fmt.Sprintf("Session `%s` of tenant `default`", session.Session), "Start the sandbox (now starting)", "Run work in the sandbox",
		"Suspend the sandbox (now suspending: requested)", "Delete the sandbox and its workspace (now closing: requested)",
	})
	assert.NotContains(t, summaries, "")
}
