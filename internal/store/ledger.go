package store

import (
	"context"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// Entry reads a ledger entry, which is blank for a new key.
func (s *Store) Entry(ctx context.Context, address events.Address, key string) (*record.Entry, error) {
	entry := &record.Entry{Key: key}
	return entry, s.load(ctx, ledger, recordKey(address)+"."+key, entry)
}

// SaveEntry writes an entry, or returns [ErrConflict] if it has changed since it was read.
func (s *Store) SaveEntry(ctx context.Context, address events.Address, entry *record.Entry) error {
	return s.save(ctx, ledger, recordKey(address)+"."+entry.Key, entry)
}
