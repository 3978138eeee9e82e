package store

import (
	"context"
	"slices"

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

// Sessions returns the names of the tenant's sessions that have a record, sorted.
func (s *Store) Sessions(ctx context.Context, tenant string) (names []string, err error) {
	prefix := records.subject(tenant + ".")
	counts, err := s.counts(ctx, records.stream(), prefix+"*")
	for subject := range counts {
		names = append(names, subject[len(prefix):])
	}
	slices.Sort(names)
	return names, err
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
