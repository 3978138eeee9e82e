package harness

import (
	"context"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
)

// Histories waits for a workflow to end, and returns the history of each run of its last chain.
func (s *Stack) Histories(t testing.TB, workflowID string) (runs []*historypb.History) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	_ = s.TemporalClient.GetWorkflow(ctx, workflowID, "").Get(ctx, nil) // It may end by cancellation.
	require.NoError(t, ctx.Err(), "%s has not ended", workflowID)

	for runID := ""; runID != "" || runs == nil; {
		history := s.History(t, workflowID, runID)
		runs = append(runs, history)
		runID = history.Events[0].GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId()
	}
	slices.Reverse(runs)
	return runs
}

// History returns what a run has done so far. An empty runID means the latest.
func (s *Stack) History(t testing.TB, workflowID, runID string) *historypb.History {
	t.Helper()
	history := &historypb.History{}
	all := s.TemporalClient.GetWorkflowHistory(t.Context(), workflowID, runID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for all.HasNext() {
		event, err := all.Next()
		require.NoError(t, err)
		history.Events = append(history.Events, event)
	}
	return history
}

// LoseTemporal kills Temporal, and starts it again with an empty database. The worker has to stop at
// that, and is started again.
func (s *Stack) LoseTemporal() {
	s.t.Helper()
	s.Temporal.Kill()
	require.NoError(s.t, os.Remove(s.path("temporal/database.json")))
	s.Temporal.Start()
	require.Equal(s.t, 1, s.Worker.AwaitExit())
	require.Contains(s.t, s.Worker.Log(), "the Temporal namespace has been made anew")
	s.Worker.Start()
}
