package task

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

func lost(message string) events.Result {
	return events.Result{Outcome: events.OutcomeLost, Message: message}
}

func cancelled(message string) events.Result {
	return events.Result{Outcome: events.OutcomeCancelled, Message: message}
}

// begin makes the turn's ledger entry, in memory, that of its own message.
func (r *reader) begin(t *turn) {
	r.Store.Begin(t.entry, t.queue.log, t.Event.Type(), t.Cause)
}

// answer gives an event that was not handed over its result.
func (r *reader) answer(ctx context.Context, t *turn, result events.Result) error {
	r.begin(t)
	// A conflict ends the task: another has judged this event, and the next will see how.
	if err := r.storeResult(ctx, t.entry, result); err != nil {
		return err
	}
	if err := r.publishResult(ctx, t.entry, t); err != nil {
		return err
	}
	r.finish(t.item)
	return nil
}

// reject saves the cursor at once. A later attempt may replace the entry, and the event must
// not then be read, and judged, a second time.
func (r *reader) reject(ctx context.Context, t *turn, reason, message string) error {
	if err := r.answer(ctx, t, events.Result{Outcome: events.OutcomeRejected, Reason: reason, Message: message}); err != nil {
		return err
	}
	return r.save(ctx)
}

// conclude gives an event that already has its entry a result.
func (r *reader) conclude(ctx context.Context, t *turn, result events.Result) error {
	if err := r.settle(ctx, t.entry, result); err != nil {
		return err
	}
	r.finish(t.item)
	return nil
}

// settle stores a result unless the entry has one, and publishes whichever stands.
func (h *hold) settle(ctx context.Context, entry *record.Entry, result events.Result) (err error) {
	for entry.Result == nil {
		if err = h.storeResult(ctx, entry, result); errors.Is(err, store.ErrConflict) {
			entry, err = h.Store.Reread(ctx, h.address, entry)
		}
		if err != nil {
			return err
		}
	}
	if err := h.publishResult(ctx, entry, nil); err != nil {
		return err
	}
	h.record.Unfinished = slices.DeleteFunc(h.record.Unfinished, func(key string) bool { return key == entry.Key })
	h.unsaved = true
	return nil
}

// settleKey is settle for an entry that has not been read.
func (h *hold) settleKey(ctx context.Context, key string, result events.Result) error {
	entry, err := h.Store.Entry(ctx, h.address, key)
	if err != nil || !entry.Exists() {
		return err
	}
	return h.settle(ctx, entry, result)
}

func (h *hold) payOwed(ctx context.Context) error {
	for _, owed := range h.record.Owed {
		if err := h.settleKey(ctx, owed.Key, owed.Result); err != nil {
			return err
		}
		h.unsaved = true
	}
	h.record.Owed = nil
	return nil
}

func (h *hold) storeResult(ctx context.Context, entry *record.Entry, result events.Result) error {
	if entry.Type == events.TypeExec && result.Outcome != events.OutcomeRejected && result.Stdout == nil {
		result.Stdout, result.Stderr, result.Truncated = new(""), new(""), new(result.Outcome == events.OutcomeLost)
	}
	result = owningUpTo(entry.Dropped, result)
	entry.Result, entry.SettledAt = &result, time.Now().UTC()
	ctx = expendable(ctx, entry)
	var err error
	publishable := h.Store.Publishable(h.address, entry)
	if publishable {
		err = h.Store.SaveEntry(ctx, h.address, entry)
	}
	if !publishable || store.TooLarge(err) {
		// Trying again would never end.
		entry.Result = standIn(result)
		err = h.Store.SaveEntry(ctx, h.address, entry)
	}
	if err == nil {
		h.reportResult(ctx, entry)
	}
	return err
}

// standIn takes the place of a result that cannot be sent.
func standIn(result events.Result) *events.Result {
	if result.Outcome == events.OutcomeRejected {
		return &events.Result{Outcome: result.Outcome, Reason: clip(result.Reason), Message: clip(result.Message)}
	}
	return &events.Result{
		Outcome: events.OutcomeFailed, Reason: events.ReasonTooLarge, ExitCode: result.ExitCode,
		Message: "the work was done, but its result does not fit in a NATS message",
	}
}

// publishResult sends an entry's result in answer to a message, or to the entry's own if t is nil.
func (h *hold) publishResult(ctx context.Context, entry *record.Entry, t *turn) error {
	cause, log := entry.Cause, entry.Log
	if t != nil {
		cause, log = t.Cause, t.queue.log.ID
	}
	if ctx = expendable(ctx, entry); log != entry.Log || cause.Sequence != entry.Cause.Sequence {
		// It answers a duplicate.
		ctx = store.Expendable(ctx)
	}
	e, err := entry.ResultEvent(h.address, cause)
	if err != nil {
		return err
	}
	return h.Store.Emit(ctx, h.address, events.KindResult, e, fmt.Sprintf("result-%s-%d", log, cause.Sequence))
}

func (h *hold) publishOutput(ctx context.Context, entry *record.Entry, output events.Output) error {
	if dropped, err := h.dropsOutput(ctx, entry, output); dropped {
		return err
	}
	id := fmt.Sprintf("%s-%s-%d-%d", output.Stream, entry.Log, entry.Cause.Sequence, output.Offset)
	e, err := events.NewAnswer(h.address, id, events.TypeOutput, time.Now(), &entry.Cause, output)
	if err != nil {
		return err
	}
	return h.Store.Emit(ctx, h.address, events.KindOutput, e, id)
}
