//go:build linux && !cluster

package load

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/worker"
	"github.com/lullwake/lullwake/test/harness"
)

func TestALongLifeKeepsASmallHistory(t *testing.T) {
	t.Parallel()
	sleeps, burst, steps := size(6, 250), size(100, 200), size(15, worker.DefaultTuning().ContinueAfter)
	stack := harness.Start(t, harness.WithFlags(harness.Worker, "--continue-after="+strconv.Itoa(steps)))
	h := newHeavy(t, stack.Conn, "long-lived")
	checkMemory := watchMemory(t, "the worker", stack.Worker.Pid())
	for sleep := range sleeps {
		for i := sleep * burst; i < (sleep+1)*burst; i++ {
			require.NoError(t, h.offer(h.InSubject(), strconv.Itoa(i), numbered(i)))
		}
		h.ok(h.Send(&events.SessionSuspend{}))
	}
	require.Equal(t, map[events.Outcome]int{events.OutcomeOK: sleeps * (burst + 1)}, h.outcomes(sleeps*(burst+1)))
	require.Equal(t, sleeps, h.tally().sleeps)
	h.requireRan(sleeps * burst)
	checkMemory()
	h.forceClose()

	runs := stack.Histories(t, ring.WorkflowID(h.Address))
	var longest, largest, carried int
	for _, run := range runs {
		longest, largest = max(longest, len(run.Events)), max(largest, run.Size())
		carried = max(carried, run.Events[0].GetWorkflowExecutionStartedEventAttributes().GetInput().Size())
	}
	figures := fmt.Sprintf("%d events over %d sleeps: %d runs of at most %d history events and %d KiB, carrying over at most %d bytes",
		sleeps*burst, sleeps, len(runs), longest, largest>>10, carried)
	t.Log(figures)
	require.Greater(t, len(runs), 1, figures)
	// A step is a few events, and a run goes on for a few steps until nothing is in flight.
	require.Less(t, longest, 8*(steps+15), figures)
	require.Less(t, carried, 2<<10, figures)
}
