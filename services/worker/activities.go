package worker

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel/propagation"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/lullwake/lullwake/internal/session"
	"github.com/lullwake/lullwake/services/worker/internal/task"
)

const nudgeActivity = "Nudge"

// activities adapts package task, which knows nothing of Temporal, to its SDK.
type activities struct {
	config Config
	tasks  *task.Performer
	logger zerolog.Logger
	beat   time.Duration
}

func (a *activities) perform(ctx context.Context, t session.Task) (session.TaskDone, error) {
	logger := a.logger.With().Str("tenant", t.Address.Tenant).Str("session", t.Address.Session).
		Str("task", string(t.Kind)).Logger()
	ctx = propagation.TraceContext{}.Extract(logger.WithContext(ctx), propagation.MapCarrier{"traceparent": t.TraceParent})
	ctx, finish := context.WithCancel(ctx)
	defer finish()
	go a.heartbeat(ctx)

	done, err := a.tasks.Perform(ctx, t)
	if err == nil {
		return done, nil
	}
	failure := task.Classify(err)
	logger.Warn().Err(err).Str("fault", string(failure.Fault)).Msg("the task failed")
	return session.TaskDone{}, temporal.NewApplicationErrorWithOptions(failure.Message, string(failure.Fault),
		temporal.ApplicationErrorOptions{
			Details: []any{failure.Fence},
			// It is logged above, with its session.
			Category: temporal.ApplicationErrorCategoryBenign,
		})
}

func (a *activities) heartbeat(ctx context.Context) {
	ticker := time.NewTicker(a.beat)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			// A beat that is cut off leaves Temporal unsure of a write, and it then reloads the whole shard.
			activity.RecordHeartbeat(context.WithoutCancel(ctx))
		}
	}
}

func (a *activities) nudge(ctx context.Context, nudge session.Nudge) (session.Nudged, error) {
	return a.tasks.Nudge(ctx, nudge), nil
}

// taskFailure undoes what perform did to an error. Any other, such as a timeout, is our own.
func taskFailure(err error) session.TaskFailed {
	failure := session.TaskFailed{Fault: session.FaultOurs, Message: err.Error()}
	if applicationErr, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		if fault := session.Fault(applicationErr.Type()); fault == session.FaultRefused || fault == session.FaultUnavailable {
			failure.Fault = fault
		}
		failure.Message = applicationErr.Message()
		_ = applicationErr.Details(&failure.Fence) // with none, there is no fence to catch up with
	}
	return failure
}
