package vault

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/vault/keep"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// Draft is a snapshot that is to be taken.
type Draft struct {
	events.Address
	// ID must be the same for each try at one piece of work, and no other's.
	ID string
	// Base is the snapshot that the workspace was last taken as or restored from, if any. Only chunks
	// that it cites count as stored, so a runner that claims a hash learns of nothing that it never had.
	Base          string
	Name, Profile string
	Labels, Env   map[string]string
	TTL           time.Duration
	Sleep         bool
	// Fence is that of the task, and rises with each try.
	Fence uint64
}

// register writes a pending record for a new attempt, or returns the id's if that is stored.
func (v *Vault) register(ctx context.Context, d Draft, base keep.Record) (r keep.Record, err error) {
	if err := d.Validate(); err != nil || !events.IsSnapshotID(d.ID) {
		return r, fmt.Errorf("%.80q of %.200q cannot be a snapshot", d.ID, d.Address.String())
	}
	now, attempt := time.Now().UTC(), newToken()
	next := keep.Record{
		State: keep.Pending, Family: attempt, Attempt: attempt, Manifest: keep.ManifestName(d.ID, attempt), Until: now.Add(keep.Lapse),
		Entry: Entry{Sleep: d.Sleep, Fence: d.Fence, Snapshot: events.Snapshot{ID: d.ID, Name: d.Name, Session: d.Session, CreatedAt: now}},
	}
	if base.Stored() {
		next.Family, next.Base = base.Family, base.ID
	}
	err = uncontested(func() error {
		switch r, err = v.record(ctx, d.Tenant, d.ID); {
		case err != nil || r.Stored():
		case r.Fence > d.Fence:
			// It must neither void its successor's attempt, nor bring back what has been deleted since.
			err = wire.Failf(wire.ReasonSnapshotStore, "a later task has taken the snapshot over")
		case r.State == keep.Pending:
			r, err = v.settle(ctx, d.Tenant, r)
		}
		if err != nil || r.Stored() {
			return err
		}
		r = next.Succeeding(r)
		return v.saveRecord(ctx, d.Tenant, &r)
	})
	return r, err
}

// settle ends an attempt whose writer is given up on. One that got as far as its manifest may have
// been committed before NATS was restored, so it is never voided.
func (v *Vault) settle(ctx context.Context, tenant string, r keep.Record) (keep.Record, error) {
	m, err := v.folder(tenant, r.Family).whole(ctx, r.Manifest)
	switch {
	case errors.Is(err, errNoManifest):
		r = r.Voided(time.Now())
	case damaged(err):
		// It is a stray from now on, which collectors report and leave.
		return keep.Record{}, v.drop(ctx, key(tenant, kindRecord, r.ID), r.Revision)
	case err != nil:
		return r, err
	default:
		m.ID, m.Sleep = r.ID, r.Sleep
		if err = v.link(ctx, tenant, m.Entry, false); IsConflict(err) {
			m.Name = ""
			err = v.link(ctx, tenant, m.Entry, false)
		}
		if err != nil {
			return r, err
		}
		r = committed(r, m.Entry)
	}
	return r, v.saveRecord(ctx, tenant, &r)
}

func committed(r keep.Record, e Entry) keep.Record {
	r.State, r.Entry, r.Base, r.Until = keep.Committed, e, "", time.Time{}
	return r
}

// whole returns a manifest, if its packs have all that it cites.
func (f folder) whole(ctx context.Context, name string) (keep.Manifest, error) {
	m, err := f.manifest(ctx, name)
	if err == nil {
		_, err = f.index(ctx, m.Packs, false)
	}
	return m, err
}

// link gives a pending snapshot its name, and its place in lists.
func (v *Vault) link(ctx context.Context, tenant string, e Entry, writer bool) error {
	if e.Name != "" {
		if err := v.claim(ctx, tenant, nameKey(tenant, e.Session, e.Name), e, writer); err != nil {
			return err
		}
	}
	return v.claim(ctx, tenant, listKey(tenant, e), e, writer)
}

// claim points a link at a snapshot. A session takes one at a time, so a writer settles another that
// it finds pending there.
func (v *Vault) claim(ctx context.Context, tenant, key string, e Entry, writer bool) error {
	return uncontested(func() error {
		row, err := v.table.Last(ctx, key)
		if err != nil {
			return err
		}
		other, err := v.follow(ctx, tenant, row)
		switch {
		case err != nil:
			return err
		case other.ID == e.ID:
		case other.State == keep.Pending && writer:
			if _, err := v.settle(ctx, tenant, other); err != nil {
				return err
			}
			return store.ErrConflict
		case other.State == keep.Pending, other.Visible(time.Now()):
			return wire.Failf(events.ReasonConflict, "session %s has a snapshot %s already: delete it, or choose another name", e.Session, e.Name)
		}
		// Writing it again saves it from a collector that has just found it dangling.
		return v.save(ctx, key, keep.Link{Snapshot: e.ID}, &row.Revision)
	})
}

// chooseBase returns the record of the draft's base or, if that is gone, of the session's newest snapshot.
func (v *Vault) chooseBase(ctx context.Context, d Draft) (keep.Record, error) {
	if d.Base == "" {
		return keep.Record{}, nil
	}
	base, err := v.record(ctx, d.Tenant, d.Base)
	if err == nil && !base.Stored() {
		base, err = v.lastLinked(ctx, d.Tenant, key(d.Tenant, kindTaken, d.Session, "*"))
	}
	if err != nil {
		return keep.Record{}, err
	}
	if budget := v.options.Budget(d.Tenant); budget > 0 && !base.Sleep && !base.Wanted(time.Now()) {
		// To build on it would hold its space, which it may have been deleted for.
		used, err := v.Used(ctx, d.Tenant)
		var pin keep.Hold
		if err == nil && used > budget/2 {
			if err = v.load(ctx, pinKey(d.Address, base.ID), &pin, &pin.Revision); pin.Revision == 0 {
				return keep.Record{}, err
			}
		}
		return base, err
	}
	return base, nil
}
