package vault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/vault/keep"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

var errTooLong = wire.Failf(wire.ReasonSnapshotStore, "the snapshot's transfer has lasted over %s", keep.Transfer)

// Reader is a [snapshot.Source] of one snapshot's chunks, and of no others.
type Reader struct {
	Entry
	vault  *Vault
	shared *sharedIndex
	until  time.Time
	close  func()
}

// sharedIndex serves all who read one snapshot at once, as forks do.
type sharedIndex struct {
	users int
	// release ends the loading, and gives the index's room back.
	release context.CancelFunc
	loaded  chan struct{}
	*index
	err error
}

// Open holds a snapshot until Close. The id is as for [Catalog.Get].
func (v *Vault) Open(ctx context.Context, address events.Address, id string) (_ *Reader, err error) {
	r, pin, err := v.usable(ctx, address, id)
	if err != nil {
		return nil, err
	}
	hold, holdKey := keep.Hold{Snapshot: id, Since: pin.Began()}, key(address.Tenant, kindHold, id, "reader", newToken())
	unhold := func() {
		ctx, cancel := tidying(ctx)
		defer cancel()
		_ = v.drop(ctx, holdKey, hold.Revision) // One that stays lapses.
	}
	// A sleeper's own stays for as long as it waits for this, so a wake writes nothing.
	if own := r.Sleep && r.Session == address.Session && !r.Deleted; !own {
		if r, err = v.hold(ctx, address.Tenant, holdKey, &hold); err != nil {
			return nil, err
		}
	}
	shared, leave := v.share(ctx, v.folder(address.Tenant, r.Family), r.Manifest)
	v.readers.Add(1)
	reader := &Reader{Entry: r.Entry, vault: v, shared: shared, until: time.Now().Add(keep.Transfer)}
	reader.close = sync.OnceFunc(func() {
		v.readers.Add(-1)
		leave()
		unhold()
	})
	select {
	case <-shared.loaded:
		err = shared.err
		countFailure(ctx, "read", err)
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		reader.Close()
		return nil, err
	}
	return reader, nil
}

// share loads an index for as long as anyone waits for it or uses it.
func (v *Vault) share(ctx context.Context, f folder, manifest string) (_ *sharedIndex, leave func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	name := f.key(manifest)
	shared := v.opened[name]
	forget := func() {
		if v.opened[name] == shared {
			delete(v.opened, name)
		}
	}
	if shared == nil {
		ctx, release := context.WithCancel(context.WithoutCancel(ctx))
		shared = &sharedIndex{release: release, loaded: make(chan struct{})}
		v.opened[name] = shared
		go func() {
			defer close(shared.loaded)
			if shared.index, shared.err = v.loadIndex(ctx, f, manifest); shared.err != nil {
				v.mu.Lock()
				defer v.mu.Unlock()
				forget()
			}
		}()
	}
	shared.users++
	return shared, func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		if shared.users--; shared.users == 0 {
			shared.release()
			forget()
		}
	}
}

// loadIndex keeps the index's room until ctx ends.
func (v *Vault) loadIndex(ctx context.Context, f folder, manifest string) (*index, error) {
	m, err := f.manifest(ctx, manifest)
	if err != nil {
		return nil, err
	}
	if room := int64(min(cited(m.Packs), maxChunks) - fewChunks); room > 0 {
		if err := v.indexed.Acquire(ctx, room); err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { v.indexed.Release(room) })
	}
	return f.index(ctx, m.Packs, false)
}

// Fetch checks each chunk before it delivers it.
func (r *Reader) Fetch(ctx context.Context, ids []snapshot.ID, deliver func([]byte) error) error {
	if time.Now().After(r.until) {
		return errTooLong
	}
	// An id that the snapshot does not cite is the asker's fault, and no damage.
	if err := r.shared.cites(ids); err != nil {
		return err
	}
	// A runner makes two calls at once, each with two windows.
	width := min(max(readingRoom/4/int(max(r.vault.readers.Load(), 1)), narrowestWindow), widestWindow)
	var refusal error
	err := r.shared.fetch(ctx, ids, width, func(chunk []byte) error {
		bytesRead.Add(float64(len(chunk)))
		refusal = deliver(chunk)
		return refusal
	})
	if refusal != nil {
		return refusal
	}
	r.vault.condemn(ctx, r.shared.folder, err)
	countFailure(ctx, "read", err)
	return err
}

// Close may be called more than once.
func (r *Reader) Close() { r.close() }

// Verify reads every committed snapshot whole, and counts those that are sound. The error names the others.
func (v *Vault) Verify(ctx context.Context) (sound int, err error) {
	// Each reading adds a hold to the catalog, so they wait until that has been read.
	sessions := map[[2]string]string{}
	unread := v.survey("*").read(ctx, func(tenant string, r keep.Record) {
		if r.State == keep.Committed {
			sessions[[2]string{tenant, r.ID}] = r.Session
		}
	})
	if unread != nil {
		return 0, unread
	}
	for name, session := range sessions {
		switch failed := v.verify(ctx, name[0], name[1]); {
		case failed == nil:
			sound++
		case !IsNotFound(failed):
			err = errors.Join(err, fmt.Errorf("snapshot %s of %s/%s: %w", name[1], name[0], session, failed))
		}
	}
	return sound, err
}

func (v *Vault) verify(ctx context.Context, tenant, id string) error {
	r, err := v.Open(ctx, events.Address{Tenant: tenant}, id)
	if err != nil {
		return err
	}
	defer r.Close()
	var ids []snapshot.ID
	flush := func() error {
		defer func() { ids = ids[:0] }()
		return r.Fetch(ctx, ids, func([]byte) error { return nil })
	}
	if _, err = snapshot.Walk(ctx, r, r.Root, func(id snapshot.ID, _ int) error {
		if ids = append(ids, id); len(ids) < snapshot.MaxBatch {
			return nil
		}
		return flush()
	}); err != nil {
		return err
	}
	return flush()
}

func (x *index) cites(ids []snapshot.ID) error {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if i := slices.IndexFunc(ids, func(id snapshot.ID) bool { return x.places[short(id)].length == 0 }); i >= 0 {
		return fmt.Errorf("%w: %s", snapshot.ErrMissing, ids[i])
	}
	return nil
}
