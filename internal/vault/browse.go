package vault

import (
	"context"
	"errors"
	"iter"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/vault/keep"
)

// Found is a snapshot as a bucket alone has it.
type Found struct {
	Tenant string
	keep.Manifest
	folder folder
}

// Browse gives a tenant's snapshots, or with none all, and with an id only that. It needs no catalog,
// so it also gives those that are deleted and not yet collected. A manifest that cannot be read is an
// error with a Tenant, after which it goes on.
func Browse(ctx context.Context, b bucket.Bucket, tenant, id string) iter.Seq2[Found, error] {
	return func(yield func(Found, error) bool) {
		for l, err := range families(ctx, b, tenant) {
			if err != nil {
				yield(Found{}, err)
				return
			}
			for _, o := range l.objects {
				if o.Snapshot == "" || id != "" && o.Snapshot != id {
					continue
				}
				m, err := l.manifest(ctx, o.Name)
				if !errors.Is(err, errNoManifest) && !yield(Found{l.tenant, m, l.folder}, err) {
					return
				}
			}
		}
	}
}

// Open returns its chunks. Nothing holds them, so a collector may take those of a deleted snapshot.
func (f Found) Open(ctx context.Context) (snapshot.Source, error) {
	return f.folder.index(ctx, f.Packs, false)
}
