package vault

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/store/budget"
	"github.com/lullwake/lullwake/internal/vault/keep"
)

// compact replaces a pack that is mostly dead, or if thorough partly, with a copy of its cited chunks. Manifests stay as they are.
func (s *sweep) compact(ctx context.Context, pack keep.Object, cited keep.Set, thorough bool) error {
	rows, err := s.rows(ctx, pack)
	rows = slices.DeleteFunc(rows, func(r row) bool { return !cited.Has(int(r.ordinal)) })
	var size int64
	for _, r := range rows {
		size += int64(r.length) + int64(rowSize)
	}
	if err != nil || !thorough && !keep.MostlyDead(size, pack.Size) || len(rows) == pack.Count || len(rows) == 0 {
		return unlessGone(err)
	}
	finding := Finding{Trim, "pack " + s.key(pack.Name), fmt.Sprintf("only %s of its %s is needed", budget.FormatSize(size), budget.FormatSize(pack.Size))}
	if s.DryRun {
		s.Report(finding)
		return nil
	}
	data, err := s.read(ctx, pack, 0, pack.Size)
	if err != nil {
		return unlessGone(err)
	}
	var lean packer
	for _, r := range rows {
		if _, err := check(r.id, data[r.offset:r.end()]); err != nil {
			return err
		}
		lean.add(r, data[r.offset:r.end()], int(size)+len(packMagic)+crc32.Size)
	}
	data = lean.seal()
	if err := s.bucket.Put(ctx, s.key(keep.CopyName(pack.Pack, len(rows), newToken())), data); err != nil {
		return err
	}
	s.kept += int64(len(data))
	s.delete(ctx, finding.Why, pack)
	return nil
}

// unlessGone takes a missing pack for another collector's work.
func unlessGone(err error) error {
	if errors.Is(err, bucket.ErrNotFound) {
		return store.ErrConflict
	}
	return err
}
