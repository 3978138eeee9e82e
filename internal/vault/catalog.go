package vault

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/vault/keep"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// Entry is a snapshot, with all that a fork of it needs.
type Entry = keep.Entry

// Catalog says which snapshots there are. It needs no bucket.
type Catalog struct {
	table Table
	// usageTurns has a channel for each tenant, which is full while its usage is being changed.
	usageTurns sync.Map
}

// NewCatalog returns the catalog in a table.
func NewCatalog(table Table) *Catalog { return &Catalog{table: table} }

func notFound(ref string) error {
	return wire.Failf(events.ReasonNotFound, "there is no snapshot %.300s", ref)
}

func ambiguous(name, one, another string) error {
	return wire.Failf(events.ReasonConflict, "several sessions have a snapshot %[1]s: say which, as in %[2]s/%[1]s or %[3]s/%[1]s", name, one, another)
}

// IsNotFound reports whether an error says that there is no such snapshot.
func IsNotFound(err error) bool { return hasReason(err, events.ReasonNotFound) }

// IsConflict reports whether an error says that a name is taken, or is that of several snapshots.
func IsConflict(err error) bool { return hasReason(err, events.ReasonConflict) }

func hasReason(err error, reason string) bool {
	return err != nil && wire.StoreFailure(err).Reason == reason
}

// Find resolves an id, SESSION/NAME or a name, for a session or, with none, for the tenant. To a
// confined asker, other sessions' snapshots do not exist.
func (c *Catalog) Find(ctx context.Context, asker events.Address, ref string, confined bool) (Entry, error) {
	if events.CheckSnapshotRef(ref) != nil {
		return Entry{}, notFound(ref)
	}
	session, name, qualified := strings.Cut(ref, "/")
	if !qualified {
		session, name = asker.Session, ref
	}
	var r keep.Record
	var err error
	switch {
	case events.IsSnapshotID(ref):
		r, err = c.record(ctx, asker.Tenant, ref)
	case session != "" && (!confined || session == asker.Session):
		r, err = c.lastLinked(ctx, asker.Tenant, nameKey(asker.Tenant, session, name))
	}
	switch {
	case err != nil:
		return Entry{}, err
	case r.Visible(time.Now()) && (!confined || r.Session == asker.Session):
		return r.Entry, nil
	case confined || qualified || events.IsSnapshotID(ref):
		return Entry{}, notFound(ref)
	}
	return c.onlyNamed(ctx, asker.Tenant, name)
}

func (c *Catalog) lastLinked(ctx context.Context, tenant, filter string) (keep.Record, error) {
	row, err := c.table.Last(ctx, filter)
	if err != nil {
		return keep.Record{}, err
	}
	return c.follow(ctx, tenant, row)
}

func (c *Catalog) onlyNamed(ctx context.Context, tenant, name string) (Entry, error) {
	var found []Entry
	err := c.linked(ctx, tenant, nameKey(tenant, "*", name), func(r keep.Record) bool {
		if r.Visible(time.Now()) {
			found = append(found, r.Entry)
		}
		return len(found) < 2
	})
	switch {
	case err != nil:
		return Entry{}, err
	case len(found) == 0:
		return Entry{}, notFound(name)
	case len(found) > 1:
		return Entry{}, ambiguous(name, found[0].Session, found[1].Session)
	}
	return found[0], nil
}

// Get returns a snapshot whose data the session can still use, even if it is deleted or a sleeper's.
// So the id must come from [Catalog.Find] or from the session's record, and never from a user.
func (c *Catalog) Get(ctx context.Context, address events.Address, id string) (Entry, error) {
	r, _, err := c.usable(ctx, address, id)
	return r.Entry, err
}

// usable also returns the session's pin, if it has one.
func (c *Catalog) usable(ctx context.Context, address events.Address, id string) (r keep.Record, pin keep.Hold, err error) {
	if address.Session != "" && events.IsSnapshotID(id) {
		err = c.load(ctx, pinKey(address, id), &pin, &pin.Revision)
	}
	if err == nil {
		r, err = c.record(ctx, address.Tenant, id)
	}
	if err == nil && !r.Admits(pin) {
		return keep.Record{}, pin, notFound(id)
	}
	return r, pin, err
}

// IDs returns those of a session's snapshots, or with none of the tenant's, sorted. Some may be gone.
func (c *Catalog) IDs(ctx context.Context, of events.Address) ([]string, error) {
	ids, err := c.table.Keys(ctx, key(of.Tenant, kindTaken, cmp.Or(of.Session, "*"), "*"))
	for i, key := range ids {
		ids[i] = key[strings.LastIndexByte(key, '.')+1:]
	}
	slices.Sort(ids)
	return slices.Compact(ids), err
}

// Delete hides what [Catalog.Find] finds, and frees its name. Its space comes back once nothing holds it.
func (c *Catalog) Delete(ctx context.Context, asker events.Address, ref string, confined bool) (Entry, error) {
	entry, err := c.Find(ctx, asker, ref, confined)
	if err != nil {
		return entry, err
	}
	return entry, c.delete(ctx, asker.Tenant, entry.ID, false)
}

// Discard deletes a sleeper's snapshot, and does nothing to any other.
func (c *Catalog) Discard(ctx context.Context, tenant, id string) error {
	return c.delete(ctx, tenant, id, true)
}

func (c *Catalog) delete(ctx context.Context, tenant, id string, sleep bool) error {
	_, err := c.edit(ctx, tenant, id, func(r *keep.Record) bool {
		was := r.Deleted
		r.Deleted = true
		return r.State == keep.Committed && r.Sleep == sleep && !was
	})
	return err
}

// Sleeps returns a session's sleep snapshots that have not been discarded, oldest first.
func (c *Catalog) Sleeps(ctx context.Context, address events.Address) (entries []Entry, err error) {
	err = c.linked(ctx, address.Tenant, key(address.Tenant, kindSleep, address.Session, "*"), func(r keep.Record) bool {
		if r.Sleep && r.Wanted(time.Now()) {
			entries = append(entries, r.Entry)
		}
		return true
	})
	return entries, err
}

// Pin keeps a snapshot's data for a session, even if it is deleted, until a collector finds that the
// session has no more use for it.
func (c *Catalog) Pin(ctx context.Context, address events.Address, id string) error {
	if !events.IsSnapshotID(id) {
		return notFound(id)
	}
	return uncontested(func() error {
		var old keep.Hold
		if err := c.load(ctx, pinKey(address, id), &old, &old.Revision); err != nil {
			return err
		}
		// Writing it again saves it from a collector that has just found the old one unused.
		pin := keep.Hold{Revision: old.Revision, Snapshot: id, Pinner: address.Session, Since: old.Began()}
		_, err := c.hold(ctx, address.Tenant, pinKey(address, id), &pin)
		return err
	})
}

// hold writes a hold, and only then looks whether the snapshot admits it.
func (c *Catalog) hold(ctx context.Context, tenant, key string, h *keep.Hold) (keep.Record, error) {
	h.At = time.Now()
	if err := c.save(ctx, key, h, &h.Revision); err != nil {
		return keep.Record{}, err
	}
	r, err := c.record(ctx, tenant, h.Snapshot)
	if err == nil && !r.Admits(*h) {
		err = cmp.Or(c.drop(ctx, key, h.Revision), notFound(h.Snapshot))
	}
	return r, err
}

// Used returns how many bytes of its budget a tenant has used.
func (c *Catalog) Used(ctx context.Context, tenant string) (int64, error) {
	usage, err := c.editUsage(ctx, tenant, nil)
	return usage.Bytes(), err
}

// UsedByAll returns that of each tenant that has had a snapshot.
func (c *Catalog) UsedByAll(ctx context.Context) (map[string]int64, error) {
	keys, err := c.table.Keys(ctx, key("*", kindUsage))
	used := map[string]int64{}
	for _, key := range keys {
		tenant, _, _ := strings.Cut(key, ".")
		if used[tenant], err = c.Used(ctx, tenant); err != nil {
			return nil, err
		}
	}
	return used, err
}

// editUsage saves the usage if change says so.
func (c *Catalog) editUsage(ctx context.Context, tenant string, change func(*keep.Usage) bool) (usage keep.Usage, err error) {
	if change != nil {
		// A burst of writers would otherwise conflict with each other, again and again.
		turn, _ := c.usageTurns.LoadOrStore(tenant, make(chan struct{}, 1))
		select {
		case turn.(chan struct{}) <- struct{}{}:
			defer func() { <-turn.(chan struct{}) }()
		case <-ctx.Done():
			return usage, context.Cause(ctx)
		}
	}
	err = uncontested(func() error {
		usage = keep.Usage{}
		if err := c.load(ctx, key(tenant, kindUsage), &usage, &usage.Revision); err != nil || change == nil || !change(&usage) {
			return err
		}
		return c.save(ctx, key(tenant, kindUsage), usage, &usage.Revision)
	})
	return usage, err
}
