package serve

import (
	"context"
	"errors"
	"fmt"

	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

func (r *Reader) saveEntry(ctx context.Context, entry *record.Entry, stamp *record.Stamp) error {
	if entry.Stamp = *stamp; entry.Expendable() {
		ctx = store.Expendable(ctx)
	}
	err := r.hold.Store.SaveEntry(ctx, r.hold.Address, entry)
	*stamp = entry.Stamp
	return err
}

func (r *Reader) settle(ctx context.Context, settle inbox.Settle) error {
	entry := &settle.Entry
	err := r.storeResult(ctx, entry, settle.Stamp)
	for settle.Insist && errors.Is(err, store.ErrConflict) {
		var stored *record.Entry
		if stored, err = r.hold.Store.Entry(ctx, r.hold.Address, entry.Key); err == nil && stored.Result != nil {
			entry = stored
		} else if err == nil {
			// Even if the ledger has lost the entry, its event is answered.
			err = r.storeResult(ctx, entry, &stored.Stamp)
		}
	}
	if err != nil {
		return err
	}
	return r.publishResult(ctx, entry, entry.Log, entry.Cause)
}

func (r *Reader) storeResult(ctx context.Context, entry *record.Entry, stamp *record.Stamp) (err error) {
	publishable := r.hold.Store.Publishable(r.hold.Address, entry)
	if publishable {
		err = r.saveEntry(ctx, entry, stamp)
	}
	if !publishable || store.TooLarge(err) {
		// Trying again would never end.
		entry.Result = standIn(*entry.Result)
		err = r.saveEntry(ctx, entry, stamp)
	}
	if err == nil {
		r.hold.ReportResult(ctx, entry)
	}
	return err
}

// standIn takes the place of a result that cannot be sent.
func standIn(result events.Result) *events.Result {
	if result.Outcome == events.OutcomeRejected {
		return &events.Result{Outcome: result.Outcome, Reason: record.Clip(result.Reason), Message: record.Clip(result.Message)}
	}
	return &events.Result{
		Outcome: events.OutcomeFailed, Reason: events.ReasonTooLarge, ExitCode: result.ExitCode,
		Message: "the work was done, but its result does not fit in a NATS message",
	}
}

// publishResult sends an entry's result in answer to a message of a log.
func (r *Reader) publishResult(ctx context.Context, entry *record.Entry, log string, cause events.Cause) error {
	if duplicate := log != entry.Log || cause.Sequence != entry.Cause.Sequence; duplicate || entry.Expendable() {
		ctx = store.Expendable(ctx)
	}
	e, err := entry.ResultEvent(r.hold.Address, cause)
	if err != nil {
		return err
	}
	return r.hold.Store.Emit(ctx, r.hold.Address, events.KindResult, e, fmt.Sprintf("result-%s-%d", log, cause.Sequence))
}
