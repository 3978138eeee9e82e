package files

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"syscall"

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

// discard does nothing to a tree that has been moved.
func (t *stagedTree) discard() { _ = tree.RemoveAll(context.Background(), t.path) }

// makesNewFolder reports whether a write, which may be nil, could take a tree from staging as things stand.
func (w *Workspace) makesNewFolder(f *wire.File) bool {
	if f == nil || !f.Archive {
		return false
	}
	path, err := w.locate(f.Path)
	return err == nil && w.isVacant(path)
}

var errTaken = wire.Failf("changed", "something else has made it meanwhile")

// unpackAhead keeps only the tree, since writing the archive too would double the disk's work.
// If it fails, the worker sends the archive again, to be kept.
func (w *Workspace) unpackAhead(ctx context.Context, content io.Reader, expected *wire.File) (*Upload, error) {
	counted := &cappedWriter{w: io.Discard, limit: math.MaxInt64}
	t, err := w.stageTree(ctx, io.TeeReader(content, counted), expected.MaxSize)
	if err != nil {
		return nil, err
	}
	// The content ends only once its write is due.
	if _, err = io.Copy(counted, content); err == nil && !w.makesNewFolder(expected) {
		err = errTaken
	}
	if err != nil {
		t.discard()
		return nil, err
	}
	return &Upload{tree: t, size: counted.written}, nil
}

// isVacant reports whether nothing is at path, and a folder that is moved there from staging is as if
// it had been made there.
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
	if err != nil || stagingErr != nil || statOf(above).Dev != statOf(staging).Dev {
		return false
	}
	// Two mounts may share a device. Linux refuses to move between them before it looks for the name.
	absent := tempPrefix + rand.Text()
	return errors.Is(syscall.Rename(filepath.Join(w.staging(), absent), filepath.Join(path, absent)), fs.ErrNotExist) &&
		handsDown(path, above) == handsDown(w.staging(), staging)
}

func (w *Workspace) unpack(ctx context.Context, path string, content *io.SectionReader, limit int64) (*wire.FileOutcome, error) {
	if w.isVacant(path) {
		t, err := w.stageTree(ctx, io.NewSectionReader(content, 0, content.Size()), limit)
		if err != nil {
			return nil, err
		}
		o, err := w.place(t, path, limit)
		if t.discard(); !errors.Is(err, errTaken) {
			return o, err
		}
	}
	return merge(ctx, path, content, limit)
}

// place moves the tree to path, if that is still vacant.
func (w *Workspace) place(t *stagedTree, path string, limit int64) (*wire.FileOutcome, error) {
	if cmp.Or(t.limit, math.MaxInt64) > limit {
		return nil, wire.Failf("changed", "the limit on its size has been lowered meanwhile")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	if err := syncVolume(w.staging()); err != nil {
		return nil, err
	}
	if !w.isVacant(path) {
		return nil, errTaken
	}
	if err := moveFolder(t.path, path); err != nil {
		return nil, err
	}
	return describeFolder(path)
}

// moveFolder opens a read-only folder for the move, which has to write its "..".
func moveFolder(from, path string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	if info.Mode()&0o200 != 0 {
		return rename(from, path)
	}
	if err := os.Chmod(from, info.Mode()|0o200); err != nil {
		return err
	}
	if err := rename(from, path); err != nil {
		return errors.Join(err, os.Chmod(from, info.Mode()))
	}
	return os.Chmod(path, info.Mode())
}

// merge unpacks an archive over what is at path.
func merge(ctx context.Context, path string, content io.Reader, limit int64) (*wire.FileOutcome, error) {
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
