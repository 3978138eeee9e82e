package vault

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/vault/keep"
	"github.com/lullwake/lullwake/pkg/events"
)

// adopt enters a stray manifest into the catalog. A sleeper's becomes an ordinary snapshot, since
// the session's record is lost with it, and only a person can tell whether it is wanted.
func (s *sweep) adopt(ctx context.Context, stray keep.Object) {
	what, id := "snapshot "+s.key(stray.Name), stray.Snapshot
	if s.view.Record(id).Stored() {
		// The same work was done again after its record was lost.
		id = fmt.Sprintf("%s%.16x", events.SnapshotPrefix, sha256.Sum256([]byte(stray.Name)))
	}
	old := s.view.Record(id)
	if old.State != "" && old.State != keep.Void {
		return
	}
	m, err := s.whole(ctx, stray.Name)
	if errors.Is(err, errNoManifest) || !s.check(ctx, what, err) || (events.Address{Tenant: s.tenant, Session: m.Session}).Validate() != nil {
		return
	}
	s.do(ctx, Finding{Adopt, what, "it is in the store, and was not in the catalog"}, func() error {
		r := keep.Record{State: keep.Pending, Family: s.family, Attempt: stray.Attempt, Manifest: stray.Name, Until: s.Now}.Succeeding(old)
		r.ID, r.Session = id, m.Session
		// Settling reads the manifest again, which another collector may have removed before this record was there.
		err := s.vault.saveRecord(ctx, s.tenant, &r)
		if err == nil {
			_, err = s.vault.settle(ctx, s.tenant, r)
		}
		return err
	})
}

// Salvage makes an ordinary snapshot of one that a session was to sleep as, and does nothing to any other.
func (v *Vault) Salvage(ctx context.Context, tenant, id string) error {
	return uncontested(func() error {
		r, err := v.record(ctx, tenant, id)
		if err != nil || !r.Sleep || r.State != keep.Pending && !r.Wanted(time.Now()) {
			return err
		}
		r.Sleep = false
		if err = v.link(ctx, tenant, r.Entry, false); err == nil {
			err = v.saveRecord(ctx, tenant, &r)
		}
		if err == nil && r.State == keep.Pending {
			ctx, cancel := tidying(ctx)
			defer cancel()
			_, _ = v.settle(ctx, tenant, r) // If the store is down, a collector does it.
		}
		return err
	})
}
