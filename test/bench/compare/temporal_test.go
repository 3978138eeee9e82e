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
	r.startWorker(queue, serve, execute)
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
		return answered(ctx, answers[i])
	}
}

// startLeast is the least that a workflow can add to a piece of work: it is signalled into being,
// and the work is its one activity. Nothing is queued, recorded or published.
func startLeast(r *rig) (run func(work func() error) error) {
	const queue = "least"
	works, answers := make(chan func() error, 1), make(chan error, 1)
	execute := func(context.Context) error {
		answers <- (<-works)()
		return nil
	}
	r.startWorker(queue, func(ctx workflow.Context) error {
		ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: time.Minute})
		return workflow.ExecuteActivity(ctx, execute).Get(ctx, nil)
	}, execute)
	return func(work func() error) error {
		ctx, cancel := patience(r.B)
		defer cancel()
		works <- work
		// With no id given, the SDK makes one up.
		_, err := r.TemporalClient.SignalWithStartWorkflow(ctx, "", "start", nil, temporalclient.StartWorkflowOptions{TaskQueue: queue}, queue)
		if err != nil {
			return err
		}
		return answered(ctx, answers)
	}
}

// startWorker serves one workflow, which is named after its queue, and one activity.
func (r *rig) startWorker(queue string, flow, activity any) {
	w := worker.New(r.TemporalClient, queue, worker.Options{})
	w.RegisterWorkflowWithOptions(flow, workflow.RegisterOptions{Name: queue})
	w.RegisterActivity(activity)
	require.NoError(r, w.Start())
	r.Cleanup(w.Stop)
}

func answered(ctx context.Context, answers <-chan error) error {
	select {
	case err := <-answers:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
