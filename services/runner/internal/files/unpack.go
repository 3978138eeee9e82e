package files

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"

	"github.com/lullwake/lullwake/internal/archive"
	"github.com/lullwake/lullwake/internal/disk"
	"github.com/lullwake/lullwake/internal/tree"
	"github.com/lullwake/lullwake/internal/wire"
)

// A folder that is new is unpacked in staging and moved into place. So it appears whole or not at all,
// and can be unpacked while its archive is still arriving.

// stagedTree is an archive that has been unpacked in staging, under a limit.
type stagedTree struct {
	path  string
	limit int64
}

func (w *Workspace) stageTree(ctx context.Context, content io.Reader, limit int64) (*stagedTree, error) {
	t := &stagedTree{path: filepath.Join(w.staging(), tempPrefix+rand.Text()), limit: limit}
	if err := archive.UnpackUnseen(ctx, content, t.path, limit); err != nil {
		t.discard()
		return nil, archiveError{err}
	}
	return t, nil
}

// discard does nothing to a tree that is nil, or has been moved.
func (t *stagedTree) discard() {
	if t != nil {
		_ = tree.RemoveAll(context.Background(), t.path)
	}
}

// unpackAhead returns content, all of which is to be read, and then what gives its tree. That is nil
// unless the write that is expected could use one.
func (w *Workspace) unpackAhead(ctx context.Context, content io.Reader, expected *wire.File) (io.Reader, func() *stagedTree) {
	none := func() *stagedTree { return nil }
	if expected == nil || !expected.Archive {
		return content, none
	}
	if path, err := w.locate(expected.Path); err != nil || !w.isVacant(path) {
		return content, none
	}
	r, copied := io.Pipe()
	unpacked := make(chan *stagedTree, 1)
	go func() {
		t, _ := w.stageTree(ctx, r, expected.MaxSize) // its write will find the fault again
		_, _ = io.Copy(io.Discard, r)
		unpacked <- t
	}()
	return io.TeeReader(content, copied), func() *stagedTree {
		_ = copied.Close()
		return <-unpacked
	}
}

// isVacant reports whether nothing is at path, and that is on the volume of staging.
func (w *Workspace) isVacant(path string) bool {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	above, err := os.Stat(path)
	for errors.Is(err, fs.ErrNotExist) {
		path = filepath.Dir(path)
		above, err = os.Stat(path)
	}
	staging, stagingErr := os.Stat(w.staging())
	return err == nil && stagingErr == nil && statOf(above).Dev == statOf(staging).Dev
}

// handsDownAlike reports whether what is made in dir gets the group and ACL that it gets in staging.
func (w *Workspace) handsDownAlike(dir string) bool {
	there, err := traitsOfNewFolder(dir)
	here, hereErr := traitsOfNewFolder(w.staging())
	return err == nil && hereErr == nil && reflect.DeepEqual(here, there)
}

// unpack takes the archive's tree from upload, if that has one.
func (w *Workspace) unpack(ctx context.Context, path string, content *io.SectionReader, upload *Upload, limit int64) (*wire.FileOutcome, error) {
	if w.isVacant(path) && w.handsDownAlike(filepath.Dir(path)) {
		var err error
		t := upload.treeWithin(limit)
		if t == nil {
			if t, err = w.stageTree(ctx, io.NewSectionReader(content, 0, content.Size()), limit); err != nil {
				return nil, err
			}
		}
		if err = syncVolume(w.staging()); err == nil && rename(t.path, path) == nil {
			return describeFolder(path)
		}
		// A folder that is read-only cannot be moved, nor any to another mount.
		if t.discard(); err != nil {
			return nil, err
		}
	}
	if err := archive.Unpack(ctx, content, path, limit); err != nil {
		return nil, archiveError{err}
	}
	err := syncVolume(path)
	if errors.Is(err, fs.ErrPermission) {
		// The archive has made the folder, and closed it.
		err = syncVolume(filepath.Dir(path))
	}
	if err != nil {
		return nil, err
	}
	return describeFolder(path)
}

// syncVolume makes a whole tree durable at once. A sync for each file would take far longer than writing it.
func syncVolume(dir string) error {
	folder, err := openFolder(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return disk.SyncVolume(folder)
}
