package worker

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/session/lifecycle"
	"github.com/lullwake/lullwake/internal/session/signals"
)

const (
	// firstHeartbeatTimeout serves until a task has reported the worker's own setting.
	firstHeartbeatTimeout = 10 * time.Second
	nudgeTimeout          = 5 * time.Second
)

// once is every activity's retry policy. The lifecycle retries, so that each attempt has a
// fence of its own and a doorbell or a close is heard in between.
var once = &temporal.RetryPolicy{MaximumAttempts: 1}

// sessionWorkflow is the entity workflow. It turns what Temporal delivers into inputs of
// [lifecycle.Step] and carries out the effects; every decision is made there.
func sessionWorkflow(ctx workflow.Context, state lifecycle.State) error {
	if err := state.CheckVersion(); err != nil {
		// A panic fails only this task, so the workflow waits for a worker that can read it.
		panic(err)
	}
	// Cancellation is an input like any other, and the clean-up has to outlive it.
	detached, _ := workflow.NewDisconnectedContext(ctx)
	r := &run{ctx: detached, state: state}
	if err := workflow.SetQueryHandler(ctx, ring.StatusQuery, func() (lifecycle.State, error) { return r.state, nil }); err != nil {
		return err
	}
	listen[signals.Doorbell](r, ring.DoorbellSignal)
	listen[signals.Observed](r, ring.ObservedSignal)
	listen[signals.Serving](r, ring.ServingSignal)
	r.waits.once(cancellation(ctx), func(workflow.Future) {})

	for {
		// Nothing blocks between this drain and the returns below, so no signal is left behind.
		for selector := r.waits.selector(r.ctx); selector.HasPending(); {
			selector.Select(r.ctx)
		}
		if ctx.Err() != nil && !r.cancelled {
			r.cancelled, r.inputs = true, append(r.inputs, signals.Cancelled{})
		}
		if next, now := r.upgrade(); now {
			return workflow.NewContinueAsNewError(r.ctx, ring.WorkflowType, next)
		}
		effects := r.step()
		if err := showState(r.ctx, r.state); err != nil {
			return err
		}
		switch {
		case effects.Done:
			return ctx.Err()
		case effects.Continue:
			return workflow.NewContinueAsNewError(r.ctx, ring.WorkflowType, r.state)
		}
		if effects.Task != nil {
			r.start(*effects.Task)
		}
		if effects.Nudge != nil {
			r.nudge(*effects.Nudge)
		}
		r.setTimer(effects.WakeAt)
		r.waits.selector(r.ctx).Select(r.ctx)
	}
}

// run is one run of the workflow.
type run struct {
	ctx   workflow.Context
	waits waits
	state lifecycle.State
	// inputs wait for the next step. steps counts those taken in this run.
	inputs []signals.Input
	steps  int
	// cancelled says that the cancellation has been made an input.
	cancelled bool

	wakeAt      time.Time
	cancelTimer workflow.CancelFunc
}

func listen[T signals.Input](r *run, signal string) {
	r.waits.always(workflow.GetSignalChannel(r.ctx, signal), func(channel workflow.ReceiveChannel, _ bool) {
		var in T
		if channel.ReceiveAsync(&in) {
			r.inputs = append(r.inputs, in)
		}
	})
}

// cancellation is ready once ctx is cancelled. Unlike ctx.Done, it wakes a selector only once.
func cancellation(ctx workflow.Context) workflow.Future {
	future, settable := workflow.NewFuture(ctx)
	workflow.Go(ctx, func(ctx workflow.Context) {
		ctx.Done().Receive(ctx, nil)
		settable.SetValue(nil)
	})
	return future
}

func (r *run) step() lifecycle.Effects {
	limit := r.state.Facts.ContinueAfter
	// A run's first step always gets to start a task, so that even the shortest makes progress.
	if r.steps > 0 && (limit > 0 && r.steps >= limit || workflow.GetInfo(r.ctx).GetContinueAsNewSuggested()) {
		r.inputs = append(r.inputs, signals.Yield{})
	}
	var effects lifecycle.Effects
	r.state, effects = lifecycle.Step(r.state, workflow.Now(r.ctx), r.inputs...)
	r.inputs, r.steps = nil, r.steps+1
	return effects
}

func (r *run) start(t signals.Task) {
	options := workflow.ActivityOptions{
		StartToCloseTimeout: timeLimit(t),
		HeartbeatTimeout:    cmp.Or(r.state.Facts.HeartbeatTimeout, firstHeartbeatTimeout),
		RetryPolicy:         once,
		Summary:             taskSummary(t),
	}
	future := workflow.ExecuteActivity(workflow.WithActivityOptions(r.ctx, options), string(t.Kind), t)
	r.waits.once(future, func(workflow.Future) {
		var done signals.TaskDone
		if err := future.Get(r.ctx, &done); err != nil {
			r.inputs = append(r.inputs, taskFailure(err))
		} else {
			r.inputs = append(r.inputs, done)
		}
	})
}

func (r *run) nudge(nudge signals.Nudge) {
	options := workflow.ActivityOptions{StartToCloseTimeout: nudgeTimeout, RetryPolicy: once, Summary: nudgeSummary(nudge)}
	future := workflow.ExecuteActivity(workflow.WithActivityOptions(r.ctx, options), nudgeActivity, nudge)
	r.waits.once(future, func(workflow.Future) {
		var reply signals.Nudged
		_ = future.Get(r.ctx, &reply) // an empty reply has it sent again
		r.inputs = append(r.inputs, reply)
	})
}

// setTimer keeps the workflow's one timer set for wakeAt.
func (r *run) setTimer(wakeAt time.Time) {
	if wakeAt.Equal(r.wakeAt) {
		return
	}
	if r.cancelTimer != nil {
		r.cancelTimer()
	}
	r.wakeAt, r.cancelTimer = wakeAt, nil
	if wakeAt.IsZero() {
		return
	}
	ctx, cancel := workflow.WithCancel(r.ctx)
	r.cancelTimer = cancel
	r.waits.once(workflow.NewTimer(ctx, wakeAt.Sub(workflow.Now(ctx))), func(timer workflow.Future) {
		if timer.Get(r.ctx, nil) == nil {
			r.wakeAt = time.Time{}
		}
	})
}
