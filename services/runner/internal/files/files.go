// Package files does the runner's work on files.
//
// It confines nothing, since a command can reach whatever it can. It only makes sure that no
// kind of file hangs it and that no size of file fills its memory.
package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/lullwake/lullwake/internal/tree"
	"github.com/lullwake/lullwake/internal/wire"
)

// Workspace is the folder that paths are relative to.
type Workspace struct {
	dir string
	// private is the runner's own folder, on the same volume.
	private string
	writing chan struct{}
	watches atomic.Int32
	watched watchTotals
}

// New returns the workspace at dir, and clears what an earlier runner left in staging.
func New(dir, private string) (*Workspace, error) {
	w := &Workspace{dir: dir, private: private, writing: make(chan struct{}, 1)}
	// The folder stays, as a full volume might not give it back.
	stale, err := os.ReadDir(w.staging())
	for _, e := range stale {
		err = errors.Join(err, tree.RemoveAll(context.Background(), filepath.Join(w.staging(), e.Name())))
	}
	return w, err
}

// staging returns the folder where content waits, making it again if a command has removed it.
func (w *Workspace) staging() string {
	dir := filepath.Join(w.private, "staging")
	_, _ = os.Mkdir(w.private, 0o700), os.Mkdir(dir, 0o700)
	return dir
}

// lock keeps writes and edits that run at once from undoing each other.
func (w *Workspace) lock(ctx context.Context) (done func(), err error) {
	select {
	case w.writing <- struct{}{}:
		return func() { <-w.writing }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Do does f, taking the content of an Uploaded write from upload. It returns a Download if the
// outcome promises one. Its errors are for [Explain], and void the outcome.
func (w *Workspace) Do(ctx context.Context, f wire.File, upload *Upload) (o *wire.FileOutcome, d *Download, err error) {
	if f.MaxSize == 0 {
		f.MaxSize = math.MaxInt64
	}
	path, err := w.locate(f.Path)
	if err == nil && f.Op != wire.FileWrite && f.Op != wire.FileMkdir && namesFolder(f.Path) {
		if err = mustBeFolder(path); errors.Is(err, fs.ErrPermission) {
			err = nil // Not every operation has to enter it.
		}
	}
	if err != nil {
		return nil, nil, err
	}
	switch f.Op {
	case wire.FileWrite:
		if o, err = w.write(ctx, path, f, upload); err == nil {
			o.Entry = entryAt(path)
		}
	case wire.FileRead:
		o, d, err = read(ctx, path, f)
	case wire.FileEdit:
		o, err = w.edit(ctx, path, f)
	case wire.FileList:
		o, err = list(ctx, path, f)
	case wire.FileRemove:
		o, err = &wire.FileOutcome{}, w.remove(ctx, path, f)
	case wire.FileStat:
		o, err = stat(path, namesFolder(f.Path))
	case wire.FileMkdir:
		o, err = mkdir(path)
	case wire.FileMove:
		o, err = w.move(ctx, path, f)
	default:
		err = wire.Failf("unsupported", "this runner does not know that operation")
	}
	return o, d, err
}

// openRegular opens a file without waiting, as it would for a FIFO, and refuses any but a plain one.
func openRegular(path string, flag int) (*os.File, fs.FileInfo, error) {
	// Merely opening a device can have effects, so look first.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, nil, notRegular(info)
	}
	f, err := os.OpenFile(path, flag|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = notRegular(info)
	}
	if err != nil {
		_ = f.Close()
		return nil, nil, err
	}
	return f, info, nil
}

func openFolder(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
}

// eachEntry reads a folder of any size in bounded memory.
func eachEntry(ctx context.Context, dir string, visit func(fs.DirEntry) error) error {
	folder, err := openFolder(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	for ctx.Err() == nil {
		entries, err := folder.ReadDir(1024)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, entry := range entries {
			if err := visit(entry); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// syncFolder makes a change to a folder durable. It stands whatever comes of this, and not every
// folder can be synced.
func syncFolder(dir string) {
	if folder, err := openFolder(dir); err == nil {
		_, _ = folder.Sync(), folder.Close()
	}
}

// copyAll is io.Copy that stops when ctx ends.
func copyAll(ctx context.Context, w io.Writer, r io.Reader) (total int64, err error) {
	for err == nil {
		if err := ctx.Err(); err != nil {
			return total, err
		}
		var n int64
		n, err = io.CopyN(w, r, 1<<20)
		total += n
	}
	if err == io.EOF { //nolint:errorlint // Only the bare value is a clean end.
		return total, nil
	}
	return total, err
}

func statOf(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

func modeBits(info fs.FileInfo) uint32 {
	return uint32(statOf(info).Mode) & 0o7777 //nolint:unconvert // It is narrower on macOS.
}
