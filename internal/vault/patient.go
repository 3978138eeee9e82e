package vault

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/lullwake/lullwake/internal/retry"
	"github.com/lullwake/lullwake/internal/store"
)

// electionTime outlasts those of a NATS cluster, to which a node may return long after it could.
const electionTime = 20 * time.Second

// Patient returns a table that waits out an election in NATS. A snapshot that met one would fail,
// where other work is only delayed.
func Patient(table Table) Table { return patient{table} }

type patient struct{ table Table }

func patiently[T any](ctx context.Context, try func() (T, error)) (value T, err error) {
	waiting, cancel := context.WithTimeout(ctx, electionTime)
	defer cancel()
	for range retry.Tries(waiting, retry.Doubling(50*time.Millisecond, time.Second)) {
		if value, err = try(); !store.Passing(err) || store.Refused(err) || errors.Is(err, store.ErrConflict) {
			break
		}
	}
	return value, err
}

func (p patient) Last(ctx context.Context, filter string) (store.Row, error) {
	return patiently(ctx, func() (store.Row, error) { return p.table.Last(ctx, filter) })
}

func (p patient) Next(ctx context.Context, filter string, after uint64) (store.Row, error) {
	return patiently(ctx, func() (store.Row, error) { return p.table.Next(ctx, filter, after) })
}

func (p patient) Keys(ctx context.Context, filter string) ([]string, error) {
	return patiently(ctx, func() ([]string, error) { return p.table.Keys(ctx, filter) })
}

func (p patient) Put(ctx context.Context, row store.Row) (uint64, error) {
	tries := 0
	revision, err := patiently(ctx, func() (uint64, error) {
		tries++
		return p.table.Put(ctx, row)
	})
	if tries > 1 && errors.Is(err, store.ErrConflict) {
		// An earlier try may have been stored, and only its answer lost.
		stored, failure := p.Last(ctx, row.Key)
		if failure != nil || stored.Revision > row.Revision && bytes.Equal(stored.Data, row.Data) {
			return stored.Revision, failure
		}
	}
	return revision, err
}

func (p patient) Delete(ctx context.Context, row store.Row) error {
	_, err := patiently(ctx, func() (any, error) { return nil, p.table.Delete(ctx, row) })
	return err
}
