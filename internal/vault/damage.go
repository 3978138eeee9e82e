package vault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/vault/keep"
)

// No snapshot builds on damage that is known, or cheap to find. A writer reads its base's manifest and
// the indexes of its packs. Only a reader meets a chunk that has changed, and so it condemns the pack.

// damaged reports whether an error is in what is stored, so that another try would meet it too.
func damaged(err error) bool {
	return errors.Is(err, snapshot.ErrCorrupt) || errors.Is(err, snapshot.ErrMissing)
}

// mismatchError says that what a pack has for an id is not that id's content.
type mismatchError struct {
	pack  keep.Object
	id    snapshot.ID
	cause error
}

func (e *mismatchError) Error() string { return fmt.Sprintf("%v, in pack %s", e.cause, e.pack.Name) }

func (e *mismatchError) Unwrap() error { return e.cause }

// condemn keeps later snapshots from citing a pack, if an error shows that one of its chunks has changed.
// If that fails, the next to meet the damage tries again.
func (v *Vault) condemn(ctx context.Context, f folder, err error) {
	mismatch, is := errors.AsType[*mismatchError](err)
	if !is {
		return
	}
	ctx, cancel := tidying(ctx)
	defer cancel()
	// An index has only half of each id, and a runner may have made the other half up.
	if _, rows, _ := f.locate(ctx, mismatch.pack); slices.ContainsFunc(rows, func(r row) bool { return r.id == mismatch.id }) {
		_ = v.save(ctx, key(f.tenant, kindDamage, f.family, mismatch.pack.Pack), keep.Damage{At: time.Now()}, new(uint64))
	}
}

// condemned returns a test for uses of such packs.
func (v *Vault) condemned(ctx context.Context, f folder) (func(keep.Use) bool, error) {
	packs := map[string]bool{}
	for after := uint64(0); ; {
		row, err := v.table.Next(ctx, key(f.tenant, kindDamage, f.family, "*"), after)
		if err != nil || row.Revision == 0 {
			return func(use keep.Use) bool { return packs[keep.Parse(use.Name, 0).Pack] }, err
		}
		packs[row.Key[strings.LastIndexByte(row.Key, '.')+1:]], after = true, row.Revision
	}
}

// checkInherited makes sure that the packs which a snapshot has from its base are there, and not condemned.
func (w *writer) checkInherited(ctx context.Context, uses []keep.Use) error {
	uses = slices.DeleteFunc(slices.Clone(uses), func(use keep.Use) bool { return keep.Parse(use.Name, 0).Attempt == w.own.Attempt })
	if len(uses) == 0 {
		return nil
	}
	f := w.folder(w.draft.Tenant, w.own.Family)
	condemned, err := w.condemned(ctx, f)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(uses, condemned); i >= 0 {
		return fmt.Errorf("%w: pack %s has been found damaged", snapshot.ErrCorrupt, uses[i].Name)
	}
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(requestsAtOnce)
	for _, use := range uses {
		reads.Go(func() error {
			pack := keep.Parse(use.Name, use.Size)
			_, err := f.read(ctx, pack, pack.Size-1, 1)
			if errors.Is(err, bucket.ErrNotFound) {
				_, _, err = f.locate(ctx, pack)
			}
			return err
		})
	}
	return reads.Wait()
}
