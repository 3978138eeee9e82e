package vault

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/vault/keep"
)

// shortID halves an index's keys. Whoever finds two chunks that share one spoils only its own
// snapshot, since each chunk is checked against its whole id when it is read.
type shortID [16]byte

func short(id snapshot.ID) shortID { return shortID(id[:]) }

// index says where a snapshot's chunks are. It never has one that the snapshot does not cite, though
// its packs may.
type index struct {
	folder
	// mu guards against a move. A writer, which is alone with its index, does without it.
	mu     sync.RWMutex
	packs  []keep.Object
	places map[shortID]place
}

func cited(uses []keep.Use) (chunks int) {
	for _, use := range uses {
		chunks += use.Chunks.Len()
	}
	return chunks
}

// index reads the indexes of packs. If lenient, it leaves out those that are damaged.
func (f folder) index(ctx context.Context, uses []keep.Use, lenient bool) (*index, error) {
	x := &index{folder: f, packs: make([]keep.Object, len(uses)), places: make(map[shortID]place, min(cited(uses), maxChunks))}
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(requestsAtOnce)
	for i, use := range uses {
		reads.Go(func() error {
			pack, rows, err := f.locate(ctx, keep.Parse(use.Name, use.Size))
			x.mu.Lock()
			defer x.mu.Unlock()
			x.packs[i] = pack
			found := 0
			for _, r := range rows {
				if r.pack = uint16(i); use.Chunks.Has(int(r.ordinal)) {
					x.places[short(r.id)] = r.place
					found++
				}
			}
			if err == nil && found != use.Chunks.Len() {
				err = fmt.Errorf("%w: pack %s lacks it", snapshot.ErrMissing, pack.Name)
			}
			if lenient && damaged(err) {
				return nil
			}
			return err
		})
	}
	return x, reads.Wait()
}

// move follows a pack to the copy that has replaced the one given.
func (x *index) move(ctx context.Context, i uint16, gone keep.Object) error {
	pack, rows, err := x.locate(ctx, gone)
	x.mu.Lock()
	defer x.mu.Unlock()
	if err != nil || x.packs[i].Name != gone.Name {
		return err
	}
	x.packs[i] = pack
	for _, r := range rows {
		if old, ok := x.places[short(r.id)]; ok && old.pack == i && old.ordinal == r.ordinal {
			r.pack = i
			x.places[short(r.id)] = r.place
		}
	}
	return nil
}
