package vault

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"iter"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/vault/keep"
	"github.com/lullwake/lullwake/pkg/events"
)

// listed is a family's objects.
type listed struct {
	folder
	objects []keep.Object
}

// families lists a tenant's part of a bucket, or with none all of it. It passes over what is not laid out as ours.
func families(ctx context.Context, b bucket.Bucket, tenant string) iter.Seq2[listed, error] {
	return func(yield func(listed, error) bool) {
		var l listed
		for object, err := range b.List(ctx, strings.TrimLeft(tenant+"/", "/")) {
			if err != nil {
				yield(listed{}, err)
				return
			}
			path := strings.Split(object.Key, "/")
			if len(path) != 3 || (events.Address{Tenant: path[0], Session: path[1]}).Validate() != nil {
				continue
			}
			if path[0] != l.tenant || path[1] != l.family {
				if len(l.objects) > 0 && !yield(l, nil) {
					return
				}
				l = listed{folder: folder{b, path[0], path[1]}}
			}
			o := keep.Parse(path[2], object.Size)
			if o.Modified = object.Modified; o.Attempt != "" || strings.HasSuffix(o.Name, bucket.Unfinished) {
				l.objects = append(l.objects, o)
			}
		}
		if len(l.objects) > 0 {
			yield(l, nil)
		}
	}
}

// sweep is the collection of one family.
type sweep struct {
	*collector
	listed
	view *keep.View
	// kept is the bytes that stay.
	kept int64
	// undone says that something has to be tried again.
	undone bool
	// swept takes the family's fingerprint, if nothing is left to do.
	swept map[uint64]struct{}
}

func (c *collector) sweepAll(ctx context.Context) error {
	charged, kept := map[string]int64{}, map[string]int64{}
	// Only a record that was void before the listing is sure to have had its manifest deleted.
	forgettable, undone := map[string][]keep.Record{}, map[string]bool{}
	for tenant, view := range c.survey.views {
		charged[tenant], forgettable[tenant] = view.Usage.Charged, view.Lapsed(keep.Void, c.Now)
	}
	swept := map[uint64]struct{}{}
	for l, err := range families(ctx, c.vault.bucket, c.Tenant) {
		if err != nil {
			return err
		}
		s := &sweep{collector: c, listed: l, view: c.survey.view(l.tenant), swept: swept}
		if err := s.run(ctx); err != nil {
			return err
		}
		if kept[l.tenant] += s.kept; s.undone {
			undone[l.key("")] = true
		}
	}
	if c.DryRun || ctx.Err() != nil {
		return ctx.Err()
	}
	if c.Tenant == "" {
		c.vault.mu.Lock()
		c.vault.swept = swept
		c.vault.mu.Unlock()
	}
	for tenant := range c.survey.views {
		for _, r := range forgettable[tenant] {
			if !undone[c.vault.folder(tenant, r.Family).key("")] {
				c.check(ctx, describe(tenant, r), c.vault.drop(ctx, key(tenant, kindRecord, r.ID), r.Revision))
			}
		}
		_, err := c.vault.editUsage(ctx, tenant, func(u *keep.Usage) bool {
			was := u.Freed
			u.Freed = charged[tenant] - kept[tenant]
			return u.Freed != was
		})
		c.check(ctx, "the usage of tenant "+tenant, err)
	}
	return nil
}

func (s *sweep) run(ctx context.Context) error {
	for _, o := range s.objects {
		if s.kept += o.Size; o.Attempt == "" && s.Now.After(o.Modified.Add(keep.Lapse)) {
			s.delete(ctx, "its writer is gone", o)
		}
	}
	// An old view is enough to leave a family alone, as most are.
	if f := s.view.Judge(s.family, s.objects, s.Now); len(f.Strays)+len(f.Void) == 0 && s.tidy(f) {
		return nil
	}
	if err := s.survey.readOn(ctx); err != nil {
		return err
	}
	f := s.view.Judge(s.family, s.objects, s.Now)
	for _, o := range f.Strays {
		s.adopt(ctx, o)
	}
	// A manifest must never outlast its packs, or a catalog that had lost its record would adopt it.
	if s.delete(ctx, "its snapshot is gone", f.Void...); !s.undone && !s.tidy(f) {
		s.sweepPacks(ctx, f)
	}
	return nil
}

func (s *sweep) fingerprint(f keep.Family) uint64 {
	sum := fnv.New64a()
	_, _ = fmt.Fprint(sum, s.key(""), s.thorough(f)) // a hash takes all
	for _, o := range slices.Concat(f.Roots, slices.Concat(f.Packs...)) {
		sum.Write([]byte(o.Name))
	}
	return sum.Sum64()
}

// thorough reports whether no dead chunk may stay. A purge cannot tell whose those are: the record of
// a snapshot that was deleted earlier is soon forgotten.
func (s *sweep) thorough(f keep.Family) bool { return f.Purged || s.purge != "" }

// tidy reports whether the packs are known to need no sweep.
func (s *sweep) tidy(f keep.Family) bool {
	if !f.Orphaned {
		return true
	}
	fingerprint := s.fingerprint(f)
	s.vault.mu.Lock()
	_, unchanged := s.vault.swept[fingerprint]
	s.vault.mu.Unlock()
	if unchanged {
		s.swept[fingerprint] = struct{}{}
	}
	return unchanged
}

func (s *sweep) sweepPacks(ctx context.Context, f keep.Family) {
	marks, err := s.mark(ctx, f.Roots)
	if !s.check(ctx, "the packs in "+s.key(""), err) {
		return
	}
	for _, copies := range f.Packs {
		dead, sparse := marks.Sweep(copies, s.thorough(f))
		s.delete(ctx, "no snapshot needs it", dead...)
		if sparse && !s.check(ctx, "pack "+s.key(copies[0].Name), s.compact(ctx, copies[0], marks[copies[0].Pack].Chunks, s.thorough(f))) {
			s.undone = true
		}
	}
	if !s.undone {
		s.swept[s.fingerprint(f)] = struct{}{}
	}
}

func (s *sweep) delete(ctx context.Context, why string, objects ...keep.Object) {
	for _, o := range objects {
		if s.do(ctx, Finding{Trim, "object " + s.key(o.Name), why}, func() error { return s.bucket.Delete(ctx, s.key(o.Name)) }) {
			s.kept -= o.Size
		} else {
			s.undone = true
		}
	}
}

func (s *sweep) mark(ctx context.Context, roots []keep.Object) (keep.Marks, error) {
	var mu sync.Mutex
	marks := keep.Marks{}
	reads, readCtx := errgroup.WithContext(ctx)
	reads.SetLimit(requestsAtOnce)
	for _, root := range roots {
		reads.Go(func() error {
			m, err := s.manifest(readCtx, root.Name)
			if errors.Is(err, errNoManifest) {
				if r, failed := s.vault.record(readCtx, s.tenant, root.Snapshot); failed != nil || !r.Stored() {
					// Another collector has removed it, and what was built on it meanwhile may not be in the view.
					return errors.Join(failed, store.ErrConflict)
				}
			}
			if err != nil {
				return fmt.Errorf("snapshot %s may need them until it is deleted: %w", root.Snapshot, err)
			}
			mu.Lock()
			defer mu.Unlock()
			marks.Mark(m)
			return nil
		})
	}
	return marks, reads.Wait()
}
