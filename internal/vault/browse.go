package vault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/pkg/events"
)

// Found is a snapshot as a bucket alone has it.
type Found struct {
	Entry
	folder   folder
	manifest string
}

// Shelf is what a bucket has of a tenant's snapshots. With no catalog to ask, that includes those
// that are deleted and not yet collected.
type Shelf struct {
	// Found has the newest first.
	Found []Found
	// Unread names the manifests that are damaged, or in a later format.
	Unread error
}

// Browse reads all of a tenant's manifests or, if ref is an id, only that one's.
func Browse(ctx context.Context, b bucket.Bucket, tenant, ref string) (shelf Shelf, err error) {
	var mu sync.Mutex
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(requestsAtOnce)
	for l, err := range families(ctx, b, tenant) {
		if err != nil {
			reads.Go(func() error { return err })
		}
		for _, o := range l.objects {
			if o.Snapshot == "" || events.IsSnapshotID(ref) && o.Snapshot != ref {
				continue
			}
			reads.Go(func() error {
				m, err := l.manifest(ctx, o.Name)
				mu.Lock()
				defer mu.Unlock()
				switch {
				case err == nil:
					shelf.Found = append(shelf.Found, Found{m.Entry, l.folder, o.Name})
				case errors.Is(err, errNoManifest):
				case damaged(err), errors.Is(err, snapshot.ErrVersion):
					shelf.Unread = errors.Join(shelf.Unread, err)
				default:
					return err
				}
				return nil
			})
		}
	}
	err = reads.Wait()
	slices.SortFunc(shelf.Found, func(a, b Found) int { return b.CreatedAt.Compare(a.CreatedAt) })
	// An attempt that was given up on may have left a manifest, before the one that counts.
	seen := map[string]bool{}
	shelf.Found = slices.DeleteFunc(shelf.Found, func(f Found) bool {
		defer func() { seen[f.ID] = true }()
		return seen[f.ID]
	})
	return shelf, err
}

// Find resolves a reference as [Catalog.Find] does for a tenant. A session's name is free only once
// its snapshot is deleted, so it stands for the newest.
func (s Shelf) Find(ref string) (Found, error) {
	matches := slices.DeleteFunc(slices.Clone(s.Found), func(f Found) bool {
		return f.ID != ref && (f.Name == "" || f.Name != ref && f.Session+"/"+f.Name != ref)
	})
	if len(matches) == 0 {
		return Found{}, errors.Join(notFound(ref), s.Unread)
	}
	if i := slices.IndexFunc(matches, func(f Found) bool { return f.Session != matches[0].Session }); i >= 0 {
		return Found{}, ambiguous(ref, matches[i].Session, matches[0].Session)
	}
	return matches[0], nil
}

// Open returns its chunks. Nothing holds them, so a collector may take those of a deleted snapshot.
func (f Found) Open(ctx context.Context) (snapshot.Source, error) {
	m, err := f.folder.manifest(ctx, f.manifest)
	if err != nil {
		return nil, err
	}
	return f.folder.index(ctx, m.Packs, false)
}

// WhyEmpty explains that a bucket has nothing of a tenant's.
func WhyEmpty(ctx context.Context, b bucket.Bucket, tenant string) string {
	const most = 5
	var others []string
	for l, err := range families(ctx, b, "") {
		if err != nil || len(others) == most {
			break
		}
		others = slices.Compact(append(others, l.tenant))
	}
	if len(others) == 0 || slices.Contains(others, tenant) {
		return fmt.Sprintf("%s has no snapshots", b)
	}
	return fmt.Sprintf("%s has no snapshots of tenant %s, but has some of %s", b, tenant, strings.Join(others, ", "))
}
