package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/wire"
)

// replace gives path the content, which staged already holds unless it is nil. The file ends up
// as a shell's > would leave it, and changes atomically unless that rules it out.
func (w *Workspace) replace(ctx context.Context, path string, content *io.SectionReader, staged *Upload, f wire.File) (*wire.FileOutcome, error) {
	old, err := os.Stat(path)
	// The policy must have judged the very same place.
	path = policy.RealPath(path, nil)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		like, err := traitsOfNew(filepath.Dir(path))
		if err != nil {
			return nil, err
		}
		return w.swapIn(ctx, path, content, staged, like.with(f))
	case err != nil:
		return nil, err
	case !old.Mode().IsRegular():
		return nil, notRegular(old)
	}
	// A rename asks only the folder.
	if err := unix.Access(path, unix.W_OK); errors.Is(err, syscall.EACCES) {
		return nil, wire.Failf("permission_denied", "the file is read-only for this user: its mode is %04o and its owner %d", modeBits(old), statOf(old).Uid)
	} else if err != nil && !errors.Is(err, syscall.ETXTBSY) {
		return nil, err
	}
	if statOf(old).Nlink == 1 {
		o, err := w.swapIn(ctx, path, content, staged, traitsOf(path, old).with(f))
		// The folder may be read-only or the kernel's, or the file a mount.
		obstacles := []error{errTraits, fs.ErrPermission, syscall.EROFS, syscall.ENOENT, syscall.EBUSY}
		if !slices.ContainsFunc(obstacles, func(obstacle error) bool { return errors.Is(err, obstacle) }) {
			return o, err
		}
	}
	return overwrite(ctx, path, content, f)
}

// swapIn renames a new file to path.
func (w *Workspace) swapIn(ctx context.Context, path string, content *io.SectionReader, staged *Upload, t traits) (o *wire.FileOutcome, err error) {
	via := func(dir string) error {
		u, err := stage(ctx, dir, io.NewSectionReader(content, 0, content.Size()))
		if err != nil {
			return err
		}
		defer u.Discard()
		return u.install(path, t)
	}
	// Staging comes first, so that a runner's death leaves nothing among the user's files.
	if staged != nil {
		err = staged.install(path, t)
	} else {
		err = via(w.staging())
	}
	// A folder can give a new file a group that the runner cannot.
	if errors.Is(err, syscall.EXDEV) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, errTraits) {
		err = via(filepath.Dir(path))
	}
	return &wire.FileOutcome{Size: content.Size(), Mode: t.mode}, err
}

// install gives the upload its traits and its name, durably.
func (u *Upload) install(path string, t traits) error {
	f, err := os.Open(u.path)
	if err != nil {
		return err
	}
	if err := errors.Join(t.giveTo(f), f.Sync(), f.Close()); err != nil {
		return err
	}
	return rename(u.path, path)
}

// rename is durable.
func rename(from, path string) error {
	if err := os.Rename(from, path); err != nil {
		return err
	}
	syncFolder(filepath.Dir(path))
	return nil
}

// overwrite writes in place. What lies past the old end goes first, so that a full volume or a
// cancel leaves the old content; the rest is not interrupted.
func overwrite(ctx context.Context, path string, content *io.SectionReader, f wire.File) (*wire.FileOutcome, error) {
	file, old, err := openRegular(path, os.O_WRONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	overlap := min(old.Size(), content.Size())
	_, err = copyAll(ctx, io.NewOffsetWriter(file, overlap), io.NewSectionReader(content, overlap, content.Size()-overlap))
	if err == nil {
		err = setTraits(file, f)
	}
	if err != nil {
		_ = file.Truncate(old.Size())
		return nil, err
	}
	if _, err := io.Copy(file, io.NewSectionReader(content, 0, overlap)); err != nil {
		return nil, err
	}
	if err := errors.Join(file.Truncate(content.Size()), flush(file)); err != nil {
		return nil, err
	}
	now, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return &wire.FileOutcome{Size: content.Size(), Mode: modeBits(now)}, nil
}

// setTraits gives a file that is written in place what the write asks for.
func setTraits(file *os.File, f wire.File) error {
	if err := setAttributes(file, f.Attributes); err != nil {
		return err
	}
	return setMode(file, f.Mode)
}

// setMode spares a file that has the mode already, since only its owner may set one.
func setMode(file *os.File, mode *uint32) error {
	if mode == nil {
		return nil
	}
	if info, err := file.Stat(); err != nil || modeBits(info) == *mode&0o7777 {
		return err
	}
	return syscall.Fchmod(int(file.Fd()), *mode&0o7777)
}

// flush syncs a file, unless it is of a kind that has nothing to sync.
func flush(file *os.File) error {
	if err := file.Sync(); !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}
