package volume

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/tree"
)

// Extract writes a snapshot to dir, which must be absent or empty, and is so again after a failure. One
// that was there keeps its mode. No file is made setuid or setgid. progress may be nil.
func Extract(ctx context.Context, source snapshot.Source, root snapshot.ID, dir string, progress func(snapshot.Progress)) error {
	decoder, err := snapshot.Open(ctx, source, root)
	if err != nil {
		return err
	}
	t := newCursor(decoder)
	if !t.ok {
		return t.Err()
	}
	dir, top := filepath.Clean(dir), traitsOf(t.entry)
	if err := os.MkdirAll(filepath.Dir(dir), 0o777); err != nil {
		return err
	}
	err = os.Mkdir(dir, mayChange)
	isNew := err == nil
	if !isNew && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if entries, err := os.ReadDir(dir); err != nil {
		return err
	} else if len(entries) > 0 {
		return &fs.PathError{Op: "extract to", Path: dir, Err: unix.ENOTEMPTY}
	}
	b := &builder{crew: newCrew(ctx, source, newMeter(progress)), tree: t, dropped: unix.S_ISUID | unix.S_ISGID}
	if err = b.extract(dir); err != nil {
		made, _ := os.ReadDir(dir) // What it could read will do.
		for _, e := range made {
			_ = tree.RemoveAll(context.WithoutCancel(ctx), filepath.Join(dir, e.Name()))
		}
		if isNew {
			_ = os.Remove(dir)
		}
		return err
	}
	if !isNew {
		return nil
	}
	return folder{fd: unix.AT_FDCWD}.give(dir, top)
}

func (b *builder) extract(dir string) error {
	f, err := openFolder(dir)
	if err != nil {
		return b.finish(err)
	}
	s := newSite(f, nil, nil)
	scratch := filepath.Join(dir, ".lullwake-"+rand.Text())
	if b.scratch, err = makeFolder(scratch); err == nil {
		defer b.scratch.close()
		err = b.fill(s)
	}
	return cmp.Or(b.finish(err), s.release(), os.RemoveAll(scratch))
}
