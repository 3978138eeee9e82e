package task

import (
	"cmp"
	"context"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

const cancelledOnRequest = "cancelled on request"

func (r *reader) cancel(ctx context.Context, t *turn, request *events.Cancel) error {
	result, err := r.cancelWork(ctx, t, record.WorkKey(cmp.Or(request.Source, t.Cause.Source), request.ID))
	if err != nil {
		return err
	}
	return r.answer(ctx, t, result)
}

// cancelWork stops the work with a key, and returns the result of the cancel itself.
func (r *reader) cancelWork(ctx context.Context, t *turn, key string) (events.Result, error) {
	ok := events.Result{Outcome: events.OutcomeOK}
	if r.runner != nil && r.runner.jobs[key] != nil {
		return ok, r.cancelJob(ctx, r.runner.jobs[key], cancelledOnRequest)
	}
	if pending, err := r.cancelAlarm(ctx, key); pending {
		return ok, err
	}
	entry, err := r.Store.Entry(ctx, r.address, key)
	if err != nil {
		return ok, err
	}
	queued := r.input.find(key)
	if queued != nil && !t.queue.log.Control && queued.sequence >= t.sequence {
		// A cancel reaches back only.
		queued = nil
	}

	switch {
	case entry.Result == nil && entry.Journal != "":
		// The next attachment acts on the mark.
		entry.Cancel = cancelledOnRequest
		return ok, r.Store.SaveEntry(ctx, r.address, entry)
	case queued != nil && (!entry.Exists() || entry.Rejected()):
		return ok, r.cancelQueued(ctx, queued)
	case entry.Result != nil:
		return events.Result{Outcome: events.OutcomeOK, Reason: events.ReasonAlreadyFinished, Message: "the event already has its result"}, nil
	case entry.Exists():
		return events.Result{Outcome: events.OutcomeFailed, Reason: events.ReasonNotCancellable, Message: "the suspend or close is already under way"}, nil
	}
	return events.Result{Outcome: events.OutcomeFailed, Reason: events.ReasonNotFound, Message: "the session has had no event with that source and id"}, nil
}

// cancelQueued answers a waiting event now, rather than when its turn would have come.
func (r *reader) cancelQueued(ctx context.Context, it *item) error {
	t, err := r.turn(ctx, it)
	if err != nil || t == nil {
		return err
	}
	if seen, err := r.repeat(ctx, t); seen || err != nil {
		return err
	}
	if r.runner != nil && r.runner.upload != nil && r.runner.upload.item == it {
		r.runner.upload.abort()
	}
	return r.answer(ctx, t, cancelled("cancelled before it started"))
}
