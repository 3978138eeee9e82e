package files

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/internal/tree"
	"github.com/lullwake/lullwake/internal/wire"
)

// destination is where a move of from ends up. Like locate, it returns a path even with an error.
func (w *Workspace) destination(from string, f wire.File) (string, error) {
	to, err := w.locate(f.To)
	if f.Exact {
		return to, err
	}
	if info, statErr := os.Stat(to); statErr == nil && info.IsDir() {
		return filepath.Join(to, filepath.Base(from)), err
	}
	if info, statErr := os.Lstat(from); namesFolder(f.To) && (statErr != nil || !info.IsDir()) {
		return filepath.Join(to, filepath.Base(from)), err
	}
	return to, err
}

func (w *Workspace) move(ctx context.Context, from string, f wire.File) (*wire.FileOutcome, error) {
	done, err := w.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	info, err := w.mayTakeAway(from, f.Path, "moved")
	if err != nil {
		return nil, err
	}
	to, err := w.destination(from, f)
	if err != nil {
		return nil, err
	}
	if there, err := os.Lstat(to); err == nil && os.SameFile(info, there) && !differsInCase(from, to, info) {
		return nil, wire.Failf("invalid_path", "it is at %s already", Quote(f.To))
	}
	if isAtOrAbove(info, followed(filepath.Dir(to), nil).Real) {
		return nil, wire.Failf("invalid_path", "a folder cannot be moved into itself")
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return nil, err
	}
	// os.Rename would not replace an empty folder, as mv does.
	if err = syscall.Rename(from, to); errors.Is(err, syscall.EXDEV) {
		err = moveAcross(ctx, from, to)
	}
	if err != nil {
		return nil, err
	}
	syncFolder(filepath.Dir(to))
	return stat(to, false)
}

// differsInCase is for a Mac, where two names of a file with one link can only be a change of case.
func differsInCase(from, to string, info fs.FileInfo) bool {
	return filepath.Base(from) != filepath.Base(to) && (info.IsDir() || statOf(info).Nlink == 1)
}

// moveAcross goes to another mount, as /tmp is in a pod. The copy appears whole or not at all, and
// is durable before the original goes.
func moveAcross(ctx context.Context, from, to string) error {
	if err := unix.Access(filepath.Dir(from), unix.W_OK); err != nil {
		return err
	}
	temp := filepath.Join(filepath.Dir(to), tempPrefix+rand.Text())
	err := copyTree(ctx, from, temp)
	if err == nil {
		err = syncVolume(filepath.Dir(to))
	}
	if err == nil {
		err = syscall.Rename(temp, to)
	}
	// From here on, a cancel would leave two copies.
	ctx = context.WithoutCancel(ctx)
	if err != nil {
		_ = tree.RemoveAll(ctx, temp)
		return err
	}
	syncFolder(filepath.Dir(to))
	if err := tree.RemoveAll(ctx, from); err != nil {
		return Explain(err, "it has been copied, but the original cannot be removed")
	}
	return nil
}

// copyTree keeps symlinks, permission bits, attributes and the times of files and folders.
func copyTree(ctx context.Context, from, to string) error {
	info, err := os.Lstat(from)
	switch {
	case err != nil:
		return err
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	case info.IsDir():
		err = copyFolder(ctx, from, to)
	default:
		err = copyFile(ctx, from, to)
	}
	if err != nil {
		return err
	}
	// Like mv, it does without them where the file system has none.
	for name, value := range userAttributes(from) {
		_ = unix.Lsetxattr(to, name, value, 0)
	}
	return errors.Join(os.Chmod(to, info.Mode().Perm()), os.Chtimes(to, time.Time{}, info.ModTime()))
}

func copyFolder(ctx context.Context, from, to string) error {
	if err := os.Mkdir(to, 0o700); err != nil {
		return err
	}
	return eachEntry(ctx, from, func(entry fs.DirEntry) error {
		return copyTree(ctx, filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()))
	})
}

func copyFile(ctx context.Context, from, to string) error {
	source, _, err := openRegular(from, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer source.Close()
	copied, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = copyAll(ctx, copied, source)
	return errors.Join(err, copied.Close())
}
