package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// Forgetting is bounded by sequence, so it never hits what was written after the decision.

func entriesOf(address events.Address) string { return ledger.subject(recordKey(address) + ".*") }

// LedgerEnd returns the last sequence of the ledger.
func (s *Store) LedgerEnd(ctx context.Context) (uint64, error) {
	info, err := s.info(ctx, ledger.stream())
	return info.State.LastSeq, err
}

// EntriesBy counts the session's ledger entries from no later than t, and returns the sequence
// of the last.
func (s *Store) EntriesBy(ctx context.Context, address events.Address, t time.Time) (count int, through uint64, err error) {
	for {
		msg, err := s.get(ctx, ledger.stream(), query{From: through + 1, Next: entriesOf(address)})
		if msg == nil || msg.Time.After(t) {
			return count, through, err
		}
		// t is by a worker's clock, which NATS's may lag. An entry that does not decode has no other.
		var entry record.Entry
		if json.Unmarshal(msg.Data, &entry) == nil && entry.SettledAt.After(t) {
			return count, through, nil
		}
		count, through = count+1, msg.Sequence
	}
}

// ForgetEntries deletes the session's ledger entries up to and including a sequence.
func (s *Store) ForgetEntries(ctx context.Context, address events.Address, through uint64) error {
	return s.purge(ctx, ledger.stream(), entriesOf(address), through)
}

// ForgetRecord deletes a record with its links and watchers, unless it has been written since it was read.
func (s *Store) ForgetRecord(ctx context.Context, address events.Address, record *record.Record) error {
	if err := errors.Join(s.ForgetLinks(ctx, address), s.ForgetWatchers(ctx, address)); err != nil {
		return err
	}
	return s.purge(ctx, records.stream(), records.subject(recordKey(address)), record.Revision)
}

func (s *Store) purge(ctx context.Context, stream, subject string, through uint64) error {
	return s.purgeStream(ctx, stream, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(through+1))
}

func (s *Store) purgeStream(ctx context.Context, name string, which ...jetstream.StreamPurgeOpt) error {
	stream, err := s.stream(ctx, name)
	if err != nil {
		return err
	}
	if err := stream.Purge(undated{ctx}, which...); err != nil {
		return fmt.Errorf("delete from %s: %w", name, err)
	}
	return nil
}

// forgetRow reads a row that is kept beside a session's record into v, and deletes it unless the
// session is open and owns it. What has been written since stays.
func (s *Store) forgetRow(ctx context.Context, address events.Address, key string, v value, owns func(open *record.Record) bool) error {
	if err := s.load(ctx, records, key, v); err != nil || v.Stamped().Revision == 0 {
		return err
	}
	if rec, err := s.Record(ctx, address); err != nil || rec.Open && owns(rec) {
		return err
	}
	return s.purge(ctx, records.stream(), records.subject(key), v.Stamped().Revision)
}
