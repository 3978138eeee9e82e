package worker

import (
	"compress/gzip"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/session/lifecycle"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

var quiet = log.NewStructuredLogger(slog.New(slog.DiscardHandler))

// TestRecordedHistoriesReplay fails on a change that would strand running workflows.
// docs/upgrades.md says what to do then, and how histories are recorded.
func TestRecordedHistoriesReplay(t *testing.T) {
	paths, err := filepath.Glob("testdata/v*/*.json.gz")
	require.NoError(t, err)
	require.NotEmpty(t, paths)

	unseen := map[string]bool{nudgeActivity: true, reapActivity: true}
	for _, kind := range signals.TaskKinds() {
		unseen[string(kind)] = true
	}
	for _, path := range paths {
		history := readHistory(t, path)
		replayer := sdkworker.NewWorkflowReplayer()
		replayer.RegisterWorkflowWithOptions(sessionWorkflow, workflow.RegisterOptions{Name: ring.WorkflowType})
		replayer.RegisterWorkflowWithOptions(reaperWorkflow, workflow.RegisterOptions{Name: reaperWorkflowType})
		require.NoError(t, replayer.ReplayWorkflowHistory(quiet, history), path)

		if filepath.Dir(path) == fmt.Sprintf("testdata/v%d", lifecycle.Version) {
			for _, event := range history.GetEvents() {
				delete(unseen, event.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName())
			}
		}
	}
	require.Empty(t, unseen, "no history of the current version has these activities")
}

func readHistory(t *testing.T, path string) *historypb.History {
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	text, err := gzip.NewReader(file)
	require.NoError(t, err, path)
	history, err := client.HistoryFromJSON(text, client.HistoryJSONOptions{})
	require.NoError(t, err, path)
	return history
}

func TestANewerStateIsLeftToANewerWorker(t *testing.T) {
	state := lifecycle.New(events.Address{Tenant: "t", Session: "s"})
	state.Version++
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(quiet)
	env := suite.NewTestWorkflowEnvironment()
	env.ExecuteWorkflow(sessionWorkflow, state)

	var taskFailure *temporal.PanicError
	require.ErrorAs(t, env.GetWorkflowError(), &taskFailure, "an error would end the workflow")
	require.ErrorContains(t, taskFailure, fmt.Sprintf("the workflow of t/s has format %d, and this release reads up to", state.Version))
}
