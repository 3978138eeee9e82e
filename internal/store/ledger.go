package store

import (
	"context"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// Begin makes the entry that of a new attempt, keeping only its place in the ledger.
func (s *Store) Begin(e *record.Entry, log *Log, eventType string, cause events.Cause) {
	*e = record.Entry{Stamp: e.Stamp, Key: e.Key, Cause: cause, Log: log.ID, Type: eventType, OutputAfter: s.outSeen.Load()}
}

// Entry reads a ledger entry, which is blank for a new key.
func (s *Store) Entry(ctx context.Context, address events.Address, key string) (*record.Entry, error) {
	entry := &record.Entry{Key: key}
	return entry, s.load(ctx, ledger, recordKey(address)+"."+key, entry)
}

// Reread returns what is stored in place of an entry that could not be saved. If the ledger has
// lost it, that is the entry itself without a result, so that its event is still answered.
func (s *Store) Reread(ctx context.Context, address events.Address, entry *record.Entry) (*record.Entry, error) {
	stored, err := s.Entry(ctx, address, entry.Key)
	if err != nil || stored.Exists() {
		return stored, err
	}
	again := *entry
	again.Stamp, again.Result = stored.Stamp, nil
	return &again, nil
}

// SaveEntry writes an entry, or returns [ErrConflict] if it has changed since it was read.
func (s *Store) SaveEntry(ctx context.Context, address events.Address, entry *record.Entry) error {
	return s.save(ctx, ledger, recordKey(address)+"."+entry.Key, entry)
}
