//go:build linux && cluster

package compare

import (
	"context"
	"time"

	"github.com/stretchr/testify/require"
	temporalclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

// startUsual is the usual Temporal design: a workflow for each pod, and for each command a signal
// and an activity. The activity hands its answer straight to the caller, at no cost.
func startUsual(r *rig, pods []string) (run func(i int) error) {
	const queue, signal = "usual", "command"
	answers := make([]chan error, len(pods))
	execute := func(_ context.Context, i int) error {
		answers[i] <- r.bare.echo(pods[i])
		return nil
	}
	serve := func(ctx workflow.Context, i int) error {
		ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: time.Minute})
		for commands := workflow.GetSignalChannel(ctx, signal); commands.Receive(ctx, nil); {
			if err := workflow.ExecuteActivity(ctx, execute, i).Get(ctx, nil); err != nil {
				return err
			}
		}
		return nil
	}
	w := worker.New(r.TemporalClient, queue, worker.Options{})
	w.RegisterWorkflowWithOptions(serve, workflow.RegisterOptions{Name: queue})
	w.RegisterActivity(execute)
	require.NoError(r, w.Start())
	r.Cleanup(w.Stop)
	for i, pod := range pods {
		answers[i] = make(chan error, 1)
		_, err := r.TemporalClient.ExecuteWorkflow(r.Context(), temporalclient.StartWorkflowOptions{ID: pod, TaskQueue: queue}, queue, i)
		require.NoError(r, err)
	}
	return func(i int) error {
		ctx, cancel := patience(r.B)
		defer cancel()
		if err := r.TemporalClient.SignalWorkflow(ctx, pods[i], "", signal, line); err != nil {
			return err
		}
		select {
		case err := <-answers[i]:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
