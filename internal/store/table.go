package store

import (
	"context"
	"strings"
)

// Table holds the catalog of snapshots, or another that goes with the sessions. It is in the bucket of records, so that one backup has both
// at the same instant, and it counts towards a tenant's storage as they do. A key starts with a
// tenant, and has more than a record's two tokens.
type Table struct{ store *Store }

// Row is a key's value. Revisions rise with each write to any key, and are zero where there is none.
type Row struct {
	Key      string
	Revision uint64
	Data     []byte
}

// Snapshots returns the table of the catalog of snapshots.
func (s *Store) Snapshots() Table { return Table{s} }

// Signers returns the table of the tokens that may have signed one of E2B's URLs.
func (s *Store) Signers() Table { return Table{s} }

// Leases returns the table of the watches that gateways are streaming to E2B's SDKs.
func (s *Store) Leases() Table { return Table{s} }

// Last returns the latest row whose key matches a filter, which may have the wildcards of NATS.
func (t Table) Last(ctx context.Context, filter string) (Row, error) {
	return t.row(ctx, query{Last: records.subject(filter)})
}

// Next returns the first row that matches a filter and was written after a revision.
func (t Table) Next(ctx context.Context, filter string, after uint64) (Row, error) {
	return t.row(ctx, query{From: after + 1, Next: records.subject(filter)})
}

func (t Table) row(ctx context.Context, q query) (Row, error) {
	msg, err := t.store.get(ctx, records.stream(), q)
	if msg == nil {
		return Row{}, err
	}
	return records.row(msg.Subject, msg.Sequence, msg.Data), nil
}

// Keys returns those that match a filter, in no order.
func (t Table) Keys(ctx context.Context, filter string) (keys []string, err error) {
	counts, err := t.store.counts(ctx, records.stream(), records.subject(filter))
	for subject := range counts {
		keys = append(keys, strings.TrimPrefix(subject, records.subject("")))
	}
	return keys, err
}

// Put fails with [ErrConflict] unless the key is still at the row's revision.
func (t Table) Put(ctx context.Context, row Row) (revision uint64, err error) {
	return t.store.swap(ctx, records, row)
}

// Delete removes that revision of a key, and never a later one.
func (t Table) Delete(ctx context.Context, row Row) error {
	return t.store.purge(ctx, records.stream(), records.subject(row.Key), row.Revision)
}
