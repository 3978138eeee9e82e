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

func (r *Reader) createEntry(ctx context.Context, entry *record.Entry) (created bool, err error) {
	entry.OutputAfter = r.hold.Store.OutputSeen()
	if err = r.saveEntry(ctx, entry, &entry.Stamp); errors.Is(err, store.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}

// settle stores nothing until ready has returned.
func (r *Reader) settle(ctx context.Context, settle inbox.Settle, ready func() error) error {
	entry := &settle.Entry
	encoded := r.hold.Store.EncodeResult(r.hold.Address, entry)
	if err := ready(); err != nil {
		return err
	}
	encoded, err := r.storeResult(ctx, entry, encoded, settle.Stamp)
	for settle.Insist && errors.Is(err, store.ErrConflict) {
		var stored *record.Entry
		if stored, err = r.hold.Store.Entry(ctx, r.hold.Address, entry.Key); err == nil && stored.Result != nil {
			return r.publishResult(ctx, stored, stored.Log, stored.Cause)
		} else if err == nil {
			// Even if the ledger has lost the entry, its event is answered.
			encoded, err = r.storeResult(ctx, entry, encoded, &stored.Stamp)
		}
	}
	if err != nil {
		return err
	}
	// Whoever waits for the result need not wait for this.
	defer r.hold.ReportResult(ctx, entry)
	if entry.Expendable() {
		ctx = store.Expendable(ctx)
	}
	return r.hold.Store.EmitEncoded(ctx, r.hold.Address, events.KindResult, encoded, resultOccasion(entry.Log, entry.Cause))
}

// storeResult takes the result's event, or nil if that is too large, and returns the one to publish.
func (r *Reader) storeResult(ctx context.Context, entry *record.Entry, encoded []byte, stamp *record.Stamp) ([]byte, error) {
	if encoded != nil {
		if err := r.saveEntry(ctx, entry, stamp); !store.TooLarge(err) {
			return encoded, err
		}
	}
	// Trying again would never end.
	entry.Result = standIn(*entry.Result)
	encoded, err := entry.EncodedResult(r.hold.Address)
	if err != nil {
		return nil, err
	}
	return encoded, r.saveEntry(ctx, entry, stamp)
}

func resultOccasion(log string, cause events.Cause) string {
	return fmt.Sprintf("result-%s-%d", log, cause.Sequence)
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
	return r.hold.Store.Emit(ctx, r.hold.Address, events.KindResult, e, resultOccasion(log, cause))
}
