package archive

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
)

var (
	// ErrTooLarge marks an archive that holds more than the limit.
	ErrTooLarge = errors.New("the archive is too large")
	// ErrInvalid marks bytes that are not a tar archive, and an entry that is not allowed.
	ErrInvalid = errors.New("invalid archive")
)

const (
	maxEntries = 1 << 20
	maxName    = 4096
	// maxPadding is how much is read after the archive's end marker.
	maxPadding = 1 << 20
)

// Unpack reads a tar archive into the folder dir, making it if need be and replacing files of
// the same name. maxBytes caps the files' total size; zero is no cap.
//
// Nothing is written outside dir, whatever names and links the archive holds. Symlinks are kept
// as they are, but never followed out of dir. The archive's owners and setuid, setgid and
// sticky bits are dropped; devices and FIFOs are refused. Each file appears whole or not at all,
// and those before an error stay.
func Unpack(ctx context.Context, r io.Reader, dir string, maxBytes int64) error {
	_, err := os.Lstat(dir)
	isNew := errors.Is(err, fs.ErrNotExist)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := openRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	from := &source{ctx: ctx, r: bufio.NewReaderSize(r, bufferSize)}
	u := unpacker{root: root, rootIsNew: isNew, in: tar.NewReader(from), maxBytes: maxBytes, buffer: make([]byte, bufferSize)}
	defer u.leave()
	if err = u.run(); err == nil {
		// A source that checks a checksum reports on it only at its end.
		_, _ = io.CopyN(io.Discard, from, maxPadding)
	}
	return cmp.Or(from.err, err)
}

type unpacker struct {
	root            *os.Root
	rootIsNew       bool
	in              *tar.Reader
	total, maxBytes int64
	buffer          []byte
	// folder is that of the last entry, which was found under folderName. The next is likely to be there too.
	folder     *os.Root
	folderName string
	// closed holds the folders whose modes would keep their own contents out, to be set last.
	closed []folderMode
}

type folderMode struct {
	name string
	mode fs.FileMode
}

func (u *unpacker) run() error {
	for count := 0; ; count++ {
		h, err := u.in.Next()
		switch {
		case errors.Is(err, io.EOF):
			return u.closeFolders()
		case err != nil && count == 0:
			return fmt.Errorf("%w: it must be a tar archive that is not compressed: %w", ErrInvalid, err)
		case err != nil:
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		case count == maxEntries:
			return fmt.Errorf("%w: it has more than %d entries", ErrTooLarge, maxEntries)
		case h.Typeflag == tar.TypeXGlobalHeader:
			continue
		}
		if err := u.extract(h); err != nil {
			return fmt.Errorf("unpack %.200q: %w", h.Name, WithoutPath(err))
		}
	}
}

// WithoutPath drops the unquoted name that the os package puts in its errors, which may be a
// temporary one, or come from an archive and go to a terminal.
func WithoutPath(err error) error {
	for {
		if e, ok := errors.AsType[*fs.PathError](err); ok {
			err = e.Err
		} else if e, ok := errors.AsType[*os.LinkError](err); ok {
			err = e.Err
		} else {
			return err
		}
	}
}

func (u *unpacker) extract(h *tar.Header) error {
	if len(h.Name) > maxName || !filepath.IsLocal(h.Name) {
		return fmt.Errorf("%w: the name is too long or leads outside the destination", ErrInvalid)
	}
	name, mode := path.Clean(h.Name), fs.FileMode(h.Mode).Perm()
	switch h.Typeflag {
	case tar.TypeDir:
		return u.makeFolder(name, mode)
	case tar.TypeReg, tar.TypeGNUSparse:
		if u.maxBytes > 0 && h.Size > u.maxBytes-u.total {
			return fmt.Errorf("%w: its files hold more than %d bytes", ErrTooLarge, u.maxBytes)
		}
		u.total += h.Size
		return u.replace(name, func(temp string) error { return u.writeFile(temp, mode, h) })
	case tar.TypeSymlink:
		return u.replace(name, func(temp string) error { return u.folder.Symlink(h.Linkname, temp) })
	case tar.TypeLink:
		if !filepath.IsLocal(h.Linkname) {
			return fmt.Errorf("%w: the hard link leads outside the destination", ErrInvalid)
		}
		return u.replace(name, func(temp string) error { return u.root.Link(h.Linkname, path.Join(u.folderName, temp)) })
	default:
		return fmt.Errorf("%w: only files, folders and links are allowed, not type %q", ErrInvalid, h.Typeflag)
	}
}

func (u *unpacker) makeFolder(name string, mode fs.FileMode) error {
	if err := u.root.MkdirAll(name, 0o777); err != nil {
		return err
	}
	info, ok := u.mayChmod(name)
	if !ok {
		return nil
	}
	// The bit that hands a group down is the destination's, not the archive's.
	mode |= info.Mode() & fs.ModeSetgid
	if mode&0o700 != 0o700 {
		u.closed = append(u.closed, folderMode{name, mode})
	}
	return u.root.Chmod(name, mode|0o700)
}

// mayChmod keeps an archive from opening up a destination that was there before it, whether by
// the name "." or through a symlink.
func (u *unpacker) mayChmod(name string) (fs.FileInfo, bool) {
	info, err := u.root.Lstat(name)
	return info, err == nil && info.IsDir() && (name != "." || u.rootIsNew)
}

func (u *unpacker) closeFolders() error {
	for _, folder := range slices.Backward(u.closed) {
		if _, ok := u.mayChmod(folder.name); !ok {
			continue
		}
		if err := u.root.Chmod(folder.name, folder.mode); err != nil {
			return fmt.Errorf("unpack %.200q: %w", folder.name, WithoutPath(err))
		}
	}
	return nil
}

// enter makes the folder name if need be, and opens it.
func (u *unpacker) enter(name string) (err error) {
	if u.folder != nil && u.folderName == name {
		return nil
	}
	u.leave()
	u.folderName = name
	if u.folder, err = openFolder(u.root, name); errors.Is(err, fs.ErrNotExist) {
		if err = u.root.MkdirAll(name, 0o777); err == nil {
			u.folder, err = openFolder(u.root, name)
		}
	}
	return err
}

func (u *unpacker) leave() {
	if u.folder != nil {
		_ = u.folder.Close()
		u.folder = nil
	}
}

// replace has create make an entry in u.folder under a fresh name and moves it into place, so that
// nothing is written through a link that is already there.
func (u *unpacker) replace(name string, create func(temp string) error) error {
	if err := u.enter(path.Dir(name)); err != nil {
		return err
	}
	name, temp := path.Base(name), ".lullwake-"+rand.Text()
	old, err := u.folder.Lstat(name)
	replaces := err == nil
	if replaces && old.IsDir() {
		return syscall.EISDIR
	}
	if err = create(temp); err == nil {
		err = u.folder.Rename(temp, name)
	}
	// A rename leaves both names in place if they are links to one file.
	if err != nil || replaces {
		_ = u.folder.Remove(temp)
	}
	// The way to the folder may have led through that link.
	if replaces && old.Mode().Type() == fs.ModeSymlink {
		u.leave()
	}
	return err
}

func (u *unpacker) writeFile(name string, mode fs.FileMode, h *tar.Header) error {
	// O_NONBLOCK spares the os package setting and clearing it.
	f, err := u.folder.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{f}, u.in, u.buffer)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%w: it ends in the middle of a file", ErrInvalid)
	}
	if err := errors.Join(err, f.Chmod(mode), f.Close()); err != nil {
		return err
	}
	return u.folder.Chtimes(name, h.ModTime, h.ModTime)
}
