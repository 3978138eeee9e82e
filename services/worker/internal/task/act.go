package task

import (
	"context"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// act carries out an event that has been judged acceptable, as far as it can be for now.
func (r *reader) act(ctx context.Context, t *turn) error {
	if request, ok := t.Request.(*events.Cancel); ok {
		return r.cancel(ctx, t, request)
	}
	if !r.record.Open {
		if err := r.beginLife(ctx, t); err != nil || t.done {
			return err
		}
	}
	if r.isWork(t.Input) {
		if r.runner == nil || r.overtaken() {
			return nil
		}
		return r.handOver(ctx, t)
	}
	switch request := t.Request.(type) {
	case *events.SessionOpen:
		return r.open(ctx, t, request)
	case *events.SessionWake:
		switch {
		case request.Timed():
			return r.setAlarm(ctx, t, request)
		case t.Carried != nil:
			return r.activity(ctx, t, *t.Carried)
		case r.runner == nil:
			return nil
		}
		return r.answerActive(ctx, t)
	case *events.SessionSuspend:
		return r.stop(ctx, t, record.Stop{Key: t.key, Force: request.Force})
	case *events.SessionClose:
		return r.stop(ctx, t, record.Stop{Key: t.key, Force: request.Force, Close: true})
	}
	return r.activity(ctx, t, t.Event)
}

// answerActive restarts the idle period and answers ok. The record goes first, because an event
// that has its result is not acted on again.
func (r *reader) answerActive(ctx context.Context, t *turn) error {
	r.record.ActiveAt = time.Now().UTC()
	if err := r.save(ctx); err != nil {
		return err
	}
	return r.answer(ctx, t, events.Result{Outcome: events.OutcomeOK})
}

// stop accepts a suspend or close. It is answered when its state has been reached.
func (r *reader) stop(ctx context.Context, t *turn, stop record.Stop) error {
	if !stop.Close && r.record.Change.State == events.StateSuspended && !r.record.Wake {
		return r.answer(ctx, t, events.Result{Outcome: events.OutcomeOK})
	}
	if !stop.Force && r.earlierWork() {
		return nil
	}
	r.begin(t)
	if err := r.Store.SaveEntry(ctx, r.address, t.entry); err != nil {
		return err
	}
	if stop.Force && stop.Close {
		through := t.sequence
		if t.queue.log.Control {
			through = r.input.lastStoredBy(t.storedAt)
		}
		// Otherwise an event that it overtook could open the session again.
		r.record.Refusal = &record.Refusal{
			Through: through, Reason: events.ReasonSessionClosed,
			Message: "the session was closed by force before the event could start",
		}
	}
	r.record.Stops, r.record.Wake = append(r.record.Stops, stop), false
	r.finish(t.item)
	return r.save(ctx)
}

// earlierWork reports whether a stop without force has to wait.
func (r *reader) earlierWork() bool {
	if r.runner == nil {
		return len(r.record.Unfinished) > 0
	}
	return r.runner.busy()
}

func (r *reader) awaitsStop(key string) bool {
	return slices.ContainsFunc(r.record.Stops, func(stop record.Stop) bool { return stop.Key == key })
}

func (r *reader) unfinished(key string) bool {
	return slices.Contains(r.record.Unfinished, key)
}
