package worker

import (
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/testsuite"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

func TestAWorkflowHandlesResultsInOrderAndKeepsNone(t *testing.T) {
	var order []int
	var kept int
	env := new(testsuite.WorkflowTestSuite).NewTestWorkflowEnvironment()
	env.SetWorkerOptions(sdkworker.Options{DeadlockDetectionTimeout: time.Minute})
	env.ExecuteWorkflow(func(ctx workflow.Context) error {
		var w waits
		var results []weak.Pointer[[1 << 10]byte]
		for i := range 3 {
			future, settable := workflow.NewFuture(ctx)
			result := new([1 << 10]byte)
			settable.SetValue(result)
			results = append(results, weak.Make(result))
			w.once(future, func(workflow.Future) { order = append(order, i) })
		}
		for w.selector(ctx).HasPending() && len(order) <= len(results) {
			w.selector(ctx).Select(ctx)
		}
		runtime.GC()
		for _, result := range results {
			if result.Value() != nil {
				kept++
			}
		}
		runtime.KeepAlive(&w)
		return nil
	})
	require.NoError(t, env.GetWorkflowError())
	assert.Equal(t, []int{0, 1, 2}, order)
	assert.Zero(t, kept)
}
