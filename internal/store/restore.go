package store

import (
	"context"
	"errors"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// Nothing in NATS shows that it has been restored: even a stream's creation time can come back with
// it. But a restore is given a new Temporal namespace, so NATS remembers which it was last used with.

// pairingKey is in the bucket of tickets, where no session's key has a single token.
const pairingKey = "temporal"

type pairing struct {
	record.Stamp
	// Namespace is Temporal's id for it, which one that is made again under the same name does not have.
	Namespace  string    `json:"namespace"`
	RestoredAt time.Time `json:"restoredAt,omitzero"`
}

// Pair records the id of the Temporal namespace. It takes a change for a restore, and ends every
// lasting link, since any of them may have been revoked after the backup.
func (s *Store) Pair(ctx context.Context, namespaceID string) (restored bool, err error) {
	// This is read first, so that links from after another worker has paired lie beyond it.
	bucket, err := s.info(ctx, records.stream())
	if err != nil {
		return false, err
	}
	var known pairing
	if err := s.load(ctx, tickets, pairingKey, &known); err != nil || known.Namespace == namespaceID {
		return false, err
	}
	if restored = known.Namespace != ""; restored {
		// It is compared with the times at which events were stored, so it is by NATS's clock too.
		known.RestoredAt = bucket.TimeStamp.UTC()
		everyLink := records.subject(linksKey(events.Address{Tenant: "*", Session: "*"}))
		if err := s.purge(ctx, records.stream(), everyLink, bucket.State.LastSeq); err != nil {
			return false, err
		}
	}
	known.Namespace = namespaceID
	if err = s.save(ctx, tickets, pairingKey, &known); errors.Is(err, ErrConflict) {
		return s.Pair(ctx, namespaceID)
	}
	return restored, err
}

// RestoredAt is when [Store.Pair] last found a restore, or zero.
func (s *Store) RestoredAt(ctx context.Context) (time.Time, error) {
	var known pairing
	err := s.load(ctx, tickets, pairingKey, &known)
	return known.RestoredAt, err
}
