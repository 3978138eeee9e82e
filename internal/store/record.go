package store

import (
	"context"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

func recordKey(address events.Address) string { return address.Tenant + "." + address.Session }

// Record reads a session's record, which is blank for a new one.
func (s *Store) Record(ctx context.Context, address events.Address) (*record.Record, error) {
	record := &record.Record{}
	return record, s.load(ctx, records, recordKey(address), record)
}

// SaveRecord writes a record, or returns [ErrConflict] if it has changed since it was read.
func (s *Store) SaveRecord(ctx context.Context, address events.Address, record *record.Record) error {
	return s.save(ctx, records, recordKey(address), record)
}

// Entry reads a ledger entry, which is blank for a new key.
func (s *Store) Entry(ctx context.Context, address events.Address, key string) (*record.Entry, error) {
	entry := &record.Entry{Key: key}
	return entry, s.load(ctx, ledger, recordKey(address)+"."+key, entry)
}

// SaveEntry writes an entry, or returns [ErrConflict] if it has changed since it was read.
func (s *Store) SaveEntry(ctx context.Context, address events.Address, entry *record.Entry) error {
	return s.save(ctx, ledger, recordKey(address)+"."+entry.Key, entry)
}
