package task

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

// act carries out an event that has been judged acceptable, as far as it can be for now.
func (r *reader) act(ctx context.Context, t *turn) error {
	if request, ok := t.Request.(*events.Cancel); ok {
		return r.cancel(ctx, t, request)
	}
	if !r.record.Open {
		if err := r.beginLife(ctx, t); err != nil {
			return err
		}
	}
	switch request := t.Request.(type) {
	case nil:
		return r.activity(ctx, t)
	case *events.SessionOpen:
		return r.open(ctx, t, request)
	case *events.SessionWake:
		if r.runner == nil {
			return nil
		}
		return r.answerActive(ctx, t)
	case *events.SessionSuspend:
		return r.stop(ctx, t, store.Stop{Key: t.key, Force: request.Force})
	case *events.SessionClose:
		return r.stop(ctx, t, store.Stop{Key: t.key, Force: request.Force, Close: true})
	}
	if r.runner == nil || r.overtaken() {
		return nil
	}
	return r.handOver(ctx, t)
}

// beginLife opens the session. The record has the sandbox's name before anything is created.
func (r *reader) beginLife(ctx context.Context, t *turn) error {
	profile, err := r.profileFor(t)
	if err != nil {
		return err
	}
	r.record.Open = true
	r.record.Incarnation++
	r.record.Life = store.Life{
		OpenedAt: time.Now().UTC(), Profile: profile.Name,
		IdleTimeout: profile.IdleTimeout, MaxLifetime: profile.MaxLifetime,
		Namespace: profile.Namespace, Container: profile.Container,
	}
	if request, ok := t.Request.(*events.SessionOpen); ok {
		r.applySettings(request)
	}
	return r.save(ctx)
}

func (r *reader) open(ctx context.Context, t *turn, request *events.SessionOpen) error {
	if r.runner == nil && (r.record.Workspace == "" || r.record.Change.State == events.StateFailed) {
		// Its answer says that the session can be used, so it waits for a sandbox.
		return nil
	}
	r.applySettings(request)
	return r.answerActive(ctx, t)
}

func (r *reader) applySettings(request *events.SessionOpen) {
	life := &r.record.Life
	if request.IdleTimeout != nil {
		life.IdleTimeout = time.Duration(*request.IdleTimeout)
	}
	if request.MaxLifetime != nil {
		life.MaxLifetime = time.Duration(*request.MaxLifetime)
	}
	life.Env, life.Labels = merged(life.Env, request.Env), merged(life.Labels, request.Labels)
}

func merged(base, over map[string]string) map[string]string {
	all := make(map[string]string, len(base)+len(over))
	maps.Copy(all, base)
	maps.Copy(all, over)
	return all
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

// activity handles an event of a foreign type, which wakes the session and is copied to its
// agent subject.
func (r *reader) activity(ctx context.Context, t *turn) error {
	if r.closing() {
		return nil
	}
	copied := t.Event.Clone()
	copied.SetID("agent-" + t.key)
	copied.SetSource(r.address.Source())
	copied.SetExtension("causationid", t.Cause.ID)
	copied.SetExtension("causationsource", t.Cause.Source)
	copied.SetExtension("causationdigest", t.Cause.Digest)
	copied.SetExtension("causationsequence", strconv.FormatUint(t.Cause.Sequence, 10))
	if t.Cause.TraceParent == "" {
		copied.SetExtension("traceparent", nil)
		copied.SetExtension("tracestate", nil)
	}
	err := r.Store.Emit(ctx, r.address, events.KindAgent, copied, copied.ID())
	if store.TooLarge(err) {
		return r.reject(ctx, t, events.ReasonTooLarge, "the event's copy is larger than a NATS message may be")
	}
	if err != nil {
		return err
	}
	r.record.Wake = r.runner == nil || len(r.record.Stops) > 0 || r.runner.ending != nil
	return r.answerActive(ctx, t)
}

// stop accepts a suspend or close. It is answered when its state has been reached.
func (r *reader) stop(ctx context.Context, t *turn, stop store.Stop) error {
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
		r.record.Refusal = &store.Refusal{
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
	return slices.ContainsFunc(r.record.Stops, func(stop store.Stop) bool { return stop.Key == key })
}

func (r *reader) unfinished(key string) bool {
	return slices.Contains(r.record.Unfinished, key)
}
