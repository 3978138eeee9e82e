package worker

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/services/worker/internal/reaper"
)

// Names in Temporal. They are in stored schedules and histories, so they never change.
const (
	reaperWorkflowType = "Reaper"
	reapActivity       = "Reap"
	// schedulePrefix and the task queue make the schedule's id.
	schedulePrefix = "lullwake-reaper/"
)

const (
	passTimeout = time.Hour
	// scheduleCheck is how long a Temporal that came back empty may be without the schedule.
	scheduleCheck = time.Minute
)

// reaperWorkflow makes one pass. A failed one is not repeated, since the next is due anyway.
func reaperWorkflow(ctx workflow.Context, heartbeatTimeout time.Duration) (summary reaper.Summary, err error) {
	options := workflow.ActivityOptions{
		StartToCloseTimeout: passTimeout, HeartbeatTimeout: heartbeatTimeout, RetryPolicy: once,
		Summary: "Look for what sessions have left behind",
	}
	err = workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), reapActivity).Get(ctx, &summary)
	return summary, err
}

// keepSchedule gives the reaper's schedule this worker's settings, and from then on only makes it
// again if it is gone. So of workers that disagree, the last to start has its way.
func keepSchedule(ctx context.Context, config Config) {
	interval := config.Tuning.ReapInterval
	check := scheduleCheck
	if interval > 0 {
		check = min(check, interval)
	}
	for applied := false; !applied || interval > 0; {
		err := ensureSchedule(ctx, config, !applied)
		if err != nil && ctx.Err() == nil {
			zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot set the reaper's schedule; retrying")
		}
		applied = applied || err == nil
		if !await.Sleep(ctx, check) {
			return
		}
	}
}

func ensureSchedule(ctx context.Context, config Config, replace bool) error {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	id, schedules := schedulePrefix+config.TaskQueue, config.Temporal.ScheduleClient()
	if config.Tuning.ReapInterval == 0 {
		if err := schedules.GetHandle(ctx, id).Delete(ctx); !isNotFound(err) {
			return err
		}
		return nil
	}
	spec := client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: config.Tuning.ReapInterval}}}
	action := &client.ScheduleWorkflowAction{
		ID: id, Workflow: reaperWorkflowType, Args: []any{config.Tuning.HeartbeatTimeout}, TaskQueue: config.TaskQueue,
		// A run that is stuck would have all later ones skipped.
		WorkflowExecutionTimeout: 2 * passTimeout,
	}
	_, err := schedules.Create(ctx, client.ScheduleOptions{
		ID: id, Spec: spec, Action: action,
		// Passes that were missed in an outage are not made up for.
		Overlap: enumspb.SCHEDULE_OVERLAP_POLICY_SKIP, CatchupWindow: time.Minute,
	})
	if !errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
		return err
	}
	if !replace {
		return nil
	}
	return schedules.GetHandle(ctx, id).Update(ctx, client.ScheduleUpdateOptions{
		DoUpdate: func(in client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
			// An operator's pause is kept.
			schedule := in.Description.Schedule
			schedule.Spec, schedule.Action = &spec, action
			return &client.ScheduleUpdate{Schedule: &schedule}, nil
		},
	})
}
