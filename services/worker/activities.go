package worker

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"go.temporal.io/sdk/temporal"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/telemetry"
)

const nudgeActivity = "Nudge"

// runTask is the Temporal activity of every kind of task.
func (w *worker) runTask(ctx context.Context, t signals.Task) (signals.TaskDone, error) {
	// The workflow serves many producers over its life, so its spans are linked to theirs, not under them.
	rung := telemetry.Within(ctx, t.TraceParent, "")
	ctx, span := telemetry.Tracer().Start(ctx, "task "+string(t.Kind), trace.WithNewRoot(),
		trace.WithLinks(trace.LinkFromContext(rung)), trace.WithAttributes(telemetry.About(t.Address)...))
	defer span.End()
	logger := w.logger.With().Ctx(rung).Str("tenant", t.Address.Tenant).Str("session", t.Address.Session).
		Str("task", string(t.Kind)).Logger()
	ctx, finish := w.whileWanted(logger.WithContext(ctx))
	defer finish()

	done, err := w.perform(ctx, t)
	if err == nil {
		return done, nil
	}
	failure := w.explain(ctx, t, err)
	span.SetStatus(codes.Error, string(failure.Fault))
	logger.Warn().Err(err).Str("fault", string(failure.Fault)).Msg("the task failed")
	return signals.TaskDone{}, temporal.NewApplicationErrorWithOptions(failure.Message, string(failure.Fault),
		temporal.ApplicationErrorOptions{
			Details: []any{failure.Fence},
			// It is logged above, with its session.
			Category: temporal.ApplicationErrorCategoryBenign,
		})
}

func (w *worker) nudge(ctx context.Context, nudge signals.Nudge) (signals.Nudged, error) {
	reply, _ := w.ask(ctx, nudge) // with an empty one, the workflow asks again
	return reply, nil
}

// taskFailure undoes what runTask did to an error. Any other, such as a timeout, is our own.
func taskFailure(err error) signals.TaskFailed {
	failure := signals.TaskFailed{Fault: signals.FaultOurs, Message: err.Error()}
	if applicationErr, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		if fault := signals.Fault(applicationErr.Type()); fault == signals.FaultRefused || fault == signals.FaultUnavailable {
			failure.Fault = fault
		}
		failure.Message = applicationErr.Message()
		_ = applicationErr.Details(&failure.Fence) // with none, there is no fence to catch up with
	}
	return failure
}
