package vault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/vault/keep"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// Once a base cites many packs for next to nothing, a snapshot stores the least of that again. A
// session that has slept a thousand times would otherwise need a thousand requests to wake.
const manyScraps, scrapSize, scrapsCarried = 16, 128 << 10, 256 << 10

// writer is a [snapshot.Sink] for one attempt.
type writer struct {
	*Vault
	draft Draft
	own   keep.Record
	// index has the base's chunks, in its first inherited packs, and then those that were put.
	index     *index
	inherited int
	filling   packer
	uploads   sync.WaitGroup
	// uploadCtx ends with the first upload that fails.
	uploadCtx   context.Context
	stopUploads context.CancelCauseFunc
	// added is what has been stored, charged what the budget has been told of, and room what is held of indexRoom.
	added, charged, room int64
	err                  error
}

// Take stores what capture sends to the sink, and commits it when the sink is finished. It succeeds
// if and only if the id is committed, now or by an earlier try.
//
// It calls capture exactly once: with a sink that wants nothing if the id is committed already, and
// with one that only fails if the snapshot is refused.
func (v *Vault) Take(ctx context.Context, d Draft, capture func(context.Context, snapshot.Sink) error) (Entry, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, keep.Transfer, errTooLong)
	defer cancel()
	v.writers.Add(1)
	defer v.writers.Add(-1)
	w := &writer{Vault: v, draft: d}
	defer func() { v.indexed.Release(w.room) }()
	w.uploadCtx, w.stopUploads = context.WithCancelCause(ctx)
	defer w.stopUploads(nil)
	if w.err = w.begin(ctx); w.own.Stored() {
		_ = capture(ctx, snapshot.Discard{}) // Nothing depends on it.
		return w.own.Entry, nil
	}
	err := capture(ctx, w)
	w.stopUploads(nil)
	w.uploads.Wait()
	return w.conclude(ctx, cmp.Or(w.err, context.Cause(ctx), err, errors.New("the capture ended with no tree")))
}

// Copy commits the tree of the draft's base under a new id, and stores no chunk.
func (v *Vault) Copy(ctx context.Context, d Draft) (Entry, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, keep.Transfer, errTooLong)
	defer cancel()
	w := &writer{Vault: v, draft: d}
	base, err := v.record(ctx, d.Tenant, d.Base)
	var m keep.Manifest
	if err == nil {
		m, err = w.register(ctx, base)
	}
	if err == nil && !w.own.Stored() {
		if err = notFound(d.Base); m.Format != 0 {
			err = w.commit(ctx, m.Root, snapshot.Summary{Files: m.Files, Size: m.Size}, m.Packs)
		}
	}
	return w.conclude(ctx, err)
}

// register returns the base's manifest, which is empty if the base is gone.
func (w *writer) register(ctx context.Context, base keep.Record) (m keep.Manifest, err error) {
	r, err := w.Vault.register(ctx, w.draft, base)
	if err != nil {
		return m, err
	}
	if w.own = r; r.Stored() {
		return m, nil
	}
	if err = w.link(ctx, w.draft.Tenant, r.Entry, true); err != nil || r.Base == "" {
		return m, err
	}
	// Only now that the record holds the base is it safe to look at.
	held, _, err := w.usable(ctx, w.draft.Address, r.Base)
	if held.Attempt != base.Attempt {
		if IsNotFound(err) {
			err = nil
		}
		return m, err
	}
	return w.folder(w.draft.Tenant, r.Family).manifest(ctx, held.Manifest)
}

func (w *writer) begin(ctx context.Context) error {
	base, err := w.chooseBase(ctx, w.draft)
	if err != nil {
		return err
	}
	m, err := w.register(ctx, base)
	if damaged(err) {
		m, err = keep.Manifest{}, nil
	}
	if err != nil || w.own.Stored() {
		return err
	}
	f := w.folder(w.draft.Tenant, w.own.Family)
	condemned, err := w.condemned(ctx, f)
	if err != nil {
		return err
	}
	uses := withoutScraps(slices.DeleteFunc(m.Packs, condemned))
	if err := w.reserve(cited(uses)); err != nil {
		return err
	}
	w.index, err = f.index(ctx, uses, true)
	w.inherited = len(uses)
	return err
}

func withoutScraps(uses []keep.Use) []keep.Use {
	slices.SortStableFunc(uses, func(a, b keep.Use) int { return cmp.Compare(a.Bytes, b.Bytes) })
	if len(uses) <= manyScraps || uses[manyScraps].Bytes > scrapSize {
		return uses
	}
	for carried := uses[0].Bytes; len(uses) > 1 && carried <= scrapsCarried; carried += uses[0].Bytes {
		uses = uses[1:]
	}
	return uses
}

// reserve makes room for an index of so many chunks. Two writers that waited for it could block each other.
func (w *writer) reserve(chunks int) error {
	if chunks > 2*maxChunks {
		return errTooManyChunks
	}
	if more := int64(chunks-fewChunks) - w.room; more > 0 {
		if !w.indexed.TryAcquire(more) {
			return wire.Failf(wire.ReasonSnapshotStore, "the worker is busy with other snapshots of very many files; try again")
		}
		w.room += more
	}
	return nil
}

var errTooManyChunks = wire.Failf(events.ReasonTooLarge, "a snapshot holds at most %d distinct files and parts of files", maxChunks)

// step runs one of the sink's calls, unless an earlier one has failed or has finished it.
func (w *writer) step(call func() error) error {
	if w.own.Stored() {
		return errors.New("the snapshot is finished")
	}
	if w.err == nil {
		w.err = call()
	}
	return w.err
}

func (w *writer) Missing(_ context.Context, ids []snapshot.ID) (missing []bool, err error) {
	missing = make([]bool, len(ids))
	return missing, w.step(func() error {
		for i, id := range ids {
			_, has := w.index.places[short(id)]
			missing[i] = !has
		}
		return context.Cause(w.uploadCtx)
	})
}

func (w *writer) Put(ctx context.Context, chunk snapshot.Chunk) error {
	return w.step(func() error {
		if _, has := w.index.places[short(chunk.ID)]; has {
			return nil
		}
		size, err := check(chunk.ID, chunk.Encoded)
		if err != nil {
			return err
		}
		full := min(max(fillingRoom/int(w.writers.Load()), leastPackSize), w.packSize)
		if count := w.filling.count(); count == maxPackChunks || count > 0 && w.filling.sizeWith(len(chunk.Encoded)) > full {
			err = w.upload(ctx)
		}
		if err = cmp.Or(err, w.reserve(len(w.index.places)+1)); err != nil {
			return err
		}
		p := place{pack: uint16(len(w.index.packs)), ordinal: uint16(w.filling.count()), length: uint32(len(chunk.Encoded)), size: uint32(size)}
		p.offset = w.filling.add(row{chunk.ID, p}, chunk.Encoded, full)
		w.index.places[short(chunk.ID)] = p
		return nil
	})
}

// upload sets the pack that is being filled on its way.
func (w *writer) upload(ctx context.Context) error {
	if len(w.index.packs) == maxPacks {
		return wire.Failf(events.ReasonTooLarge, "a snapshot takes at most %d packs", maxPacks)
	}
	name := keep.PackName(w.own.Attempt, len(w.index.packs)-w.inherited, w.filling.count())
	data := w.filling.seal()
	size := int64(len(data))
	if err := w.charge(ctx, size); err != nil {
		return err
	}
	if w.uploading.Acquire(w.uploadCtx, size) != nil {
		return context.Cause(w.uploadCtx)
	}
	w.index.packs, w.added = append(w.index.packs, keep.Parse(name, size)), w.added+size
	w.uploads.Go(func() {
		defer w.uploading.Release(size)
		if err := w.bucket.Put(w.uploadCtx, w.index.key(name), data); err != nil {
			w.stopUploads(err)
		}
	})
	return nil
}

// Finish reads the tree back from the store, and commits what that cites.
func (w *writer) Finish(ctx context.Context, root snapshot.ID) error {
	return w.step(func() error {
		if w.filling.count() > 0 {
			if err := w.upload(ctx); err != nil {
				return err
			}
		}
		if w.uploads.Wait(); w.uploadCtx.Err() != nil {
			return context.Cause(w.uploadCtx)
		}
		uses, summary, err := w.walk(ctx, root)
		if err != nil {
			// If the base's tree is damaged, every later try would fail too.
			w.condemn(ctx, w.index.folder, err)
			return err
		}
		return w.commit(ctx, root, summary, uses)
	})
}

func (w *writer) walk(ctx context.Context, root snapshot.ID) ([]keep.Use, snapshot.Summary, error) {
	uses, chunks, total := make([]keep.Use, len(w.index.packs)), 0, int64(0)
	summary, err := snapshot.Walk(ctx, w.index, root, func(id snapshot.ID, size int) error {
		p, has := w.index.places[short(id)]
		switch total += int64(size); {
		case !has:
			return fmt.Errorf("%w: the tree cites %s, which was not sent", snapshot.ErrMissing, id)
		case size != 0 && size != int(p.size):
			return fmt.Errorf("%w: the tree gives chunk %s %d bytes, and it has %d", snapshot.ErrCorrupt, id, size, p.size)
		case total > maxSize:
			return wire.Failf(events.ReasonTooLarge, "a snapshot holds at most 1 TiB")
		}
		if use := &uses[p.pack]; !use.Chunks.Has(int(p.ordinal)) {
			use.Chunks.Add(int(p.ordinal))
			if use.Bytes, chunks = use.Bytes+int64(p.length)+int64(rowSize), chunks+1; chunks > maxChunks {
				return errTooManyChunks
			}
		}
		return nil
	})
	for i, pack := range w.index.packs {
		uses[i].Name, uses[i].Size = pack.Name, pack.Size
	}
	return slices.DeleteFunc(uses, func(use keep.Use) bool { return use.Bytes == 0 }), summary, err
}

func (w *writer) commit(ctx context.Context, root snapshot.ID, summary snapshot.Summary, uses []keep.Use) error {
	if err := w.checkInherited(ctx, uses); err != nil {
		return err
	}
	d, e := w.draft, w.own.Entry
	e.Root, e.Files, e.Size, e.Added = root, summary.Files, summary.Size, w.added
	e.Profile, e.Labels, e.Env = d.Profile, d.Labels, d.Env
	if d.TTL > 0 && !d.Sleep {
		e.ExpiresAt = time.Now().UTC().Add(d.TTL)
	}
	data, err := events.Marshal(keep.Manifest{Format: keep.Format, Entry: e, Packs: uses})
	if len(data) > maxManifest {
		return wire.Failf(events.ReasonTooLarge, "the snapshot's manifest would take %d bytes, over the limit of %d", len(data), maxManifest)
	}
	if err == nil {
		err = w.charge(ctx, int64(len(data)))
	}
	if err == nil {
		err = w.bucket.Put(ctx, w.folder(d.Tenant, w.own.Family).key(w.own.Manifest), data)
	}
	if err != nil {
		return err
	}
	r := committed(w.own, e)
	if err = w.saveRecord(ctx, d.Tenant, &r); err == nil {
		w.own = r
		bytesWritten.Add(float64(w.charged))
	} else if errors.Is(err, store.ErrConflict) {
		// Another may have settled the attempt, either way.
		if r, err = w.record(ctx, d.Tenant, d.ID); r.Stored() {
			w.own = r
		} else if err == nil {
			err = wire.Failf(wire.ReasonSnapshotStore, "the snapshot was given up on before it could be committed; try again")
		}
	}
	return err
}

// conclude returns the entry if it is committed, and otherwise makes sure that it never will be.
func (w *writer) conclude(ctx context.Context, cause error) (Entry, error) {
	if w.own.Stored() {
		return w.own.Entry, nil
	}
	countFailure(ctx, "write", cause)
	if w.own.Revision == 0 {
		return Entry{}, cause
	}
	ctx, cancel := tidying(ctx)
	defer cancel()
	r, err := w.edit(ctx, w.draft.Tenant, w.own.ID, func(r *keep.Record) bool {
		mine := r.State == keep.Pending && r.Attempt == w.own.Attempt
		if mine {
			*r = r.Voided(time.Now())
		}
		return mine
	})
	if err == nil && r.Stored() {
		return r.Entry, nil
	}
	// A collector deletes what it wrote, and runs at once if the tenant needs the room.
	return Entry{}, cause
}
