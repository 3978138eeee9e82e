package store

import (
	"context"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// Follower reads what is written to the bucket of records, the catalog of snapshots included. The
// bucket keeps one value for each key, so only the latest is read. It does not see deletions.
type Follower struct {
	store   *Store
	restart func()
	visit   func(Row)

	// turn is full while the fields below are in use.
	turn chan struct{}
	// created is the bucket's, and through the last of its sequences that was read.
	created time.Time
	through uint64
	readAt  time.Time
}

// Follow returns a follower that has read nothing. It calls restart when what it has shown to visit no longer counts.
func (s *Store) Follow(restart func(), visit func(Row)) *Follower {
	return &Follower{store: s, restart: restart, visit: visit, turn: make(chan struct{}, 1)}
}

// CatchUp returns once all that was written before the call has been visited. If it is cut short, the
// next goes on from there.
func (f *Follower) CatchUp(ctx context.Context) error {
	asked := time.Now()
	select {
	case f.turn <- struct{}{}:
		defer func() { <-f.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if f.readAt.After(asked) {
		// Callers that waited together share a reading.
		return nil
	}
	began := time.Now()
	info, err := f.store.info(ctx, records.stream())
	if err != nil {
		return err
	}
	end := info.State.LastSeq
	// After long enough a session may have been closed and forgotten, which leaves nothing to read.
	outdated := !f.readAt.IsZero() && began.Sub(f.readAt) > record.Remembered/2
	if !info.Created.Equal(f.created) || end < f.through || outdated {
		f.created, f.through, f.readAt = info.Created, 0, time.Time{}
		f.restart()
	}
	if f.through < end {
		err = f.read(ctx, end)
	}
	if err == nil {
		f.through, f.readAt = max(f.through, end), began
	}
	return err
}

func (f *Follower) read(ctx context.Context, end uint64) error {
	visit := func(row Row) error {
		f.through = row.Revision
		f.visit(row)
		return nil
	}
	const worthAConsumer = 128
	if end-f.through > worthAConsumer {
		if err := f.store.scanRows(ctx, records, after(f.through), visit); err != nil {
			return err
		}
	}
	return f.store.readOn(ctx, records, ">", f.through, end, visit)
}

// Record decodes a row of the bucket of records. It returns nil for one that is not a session's.
func (row Row) Record() (events.Address, *record.Record, error) {
	var address events.Address
	if address.Tenant, address.Session, _ = strings.Cut(row.Key, "."); address.Validate() != nil {
		return address, nil, nil
	}
	r := &record.Record{}
	return address, r, records.decode(row, r)
}
