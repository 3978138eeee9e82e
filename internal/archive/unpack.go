package archive

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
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
	return unpack(ctx, r, dir, maxBytes, false)
}

// UnpackUnseen is Unpack for a folder that nobody looks at before it has succeeded. It is faster,
// since a file need not appear whole.
func UnpackUnseen(ctx context.Context, r io.Reader, dir string, maxBytes int64) error {
	return unpack(ctx, r, dir, maxBytes, true)
}

func unpack(ctx context.Context, r io.Reader, dir string, maxBytes int64, unseen bool) error {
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
	u := unpacker{root: root, rootIsNew: isNew, unseen: unseen, in: tar.NewReader(from), maxBytes: maxBytes, buffer: make([]byte, bufferSize)}
	u.crew.slots = make(chan struct{}, maxBatches)
	err = u.run()
	if err = cmp.Or(u.settle(), err); err == nil {
		err = u.closeFolders()
	}
	if err == nil {
		// A source that checks a checksum reports on it only at its end.
		_, _ = io.CopyN(io.Discard, from, maxPadding)
	}
	return cmp.Or(from.err, err)
}

type unpacker struct {
	root              *os.Root
	rootIsNew, unseen bool
	in                *tar.Reader
	total, maxBytes   int64
	buffer            []byte
	// batch is being gathered for the crew.
	batch *batch
	crew  crew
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
			return nil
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
			return entryError(h.Name, err)
		}
		if err := u.crew.err(); err != nil {
			return err
		}
	}
}

func entryError(name string, err error) error {
	return fmt.Errorf("unpack %.200q: %w", name, WithoutPath(err))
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
		if h.Size <= batchBytes {
			return u.gather(path.Dir(name), h)
		}
		return u.alone(h, func(folder *os.Root, temp string) error {
			return writeFile(folder, temp, h, func(f *os.File) error {
				_, err := io.CopyBuffer(struct{ io.Writer }{f}, u.in, u.buffer)
				return cutShort(err)
			})
		})
	case tar.TypeSymlink:
		return u.alone(h, func(folder *os.Root, temp string) error { return folder.Symlink(h.Linkname, temp) })
	case tar.TypeLink:
		if !filepath.IsLocal(h.Linkname) {
			return fmt.Errorf("%w: the hard link leads outside the destination", ErrInvalid)
		}
		return u.alone(h, func(_ *os.Root, temp string) error { return u.root.Link(h.Linkname, path.Join(path.Dir(name), temp)) })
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
			return entryError(folder.name, err)
		}
	}
	return nil
}

// enter makes the folder name if need be, and opens it.
func (u *unpacker) enter(name string) (*os.Root, error) {
	folder, err := openFolder(u.root, name)
	if errors.Is(err, fs.ErrNotExist) {
		if err = u.root.MkdirAll(name, 0o777); err == nil {
			return openFolder(u.root, name)
		}
	}
	return folder, err
}

// gather adds a small file to the batch.
func (u *unpacker) gather(folderName string, h *tar.Header) error {
	if b := u.batch; b == nil || b.folderName != folderName || b.size+h.Size > batchBytes || len(b.headers) == batchFiles {
		u.handOver()
		folder, err := u.enter(folderName)
		if err != nil {
			return err
		}
		u.batch = &batch{folder: folder, folderName: folderName, unseen: u.unseen, content: batchBuffers.Get().(*[batchBytes]byte)}
	}
	b := u.batch
	if _, err := io.ReadFull(u.in, b.content[b.size:b.size+h.Size]); err != nil {
		return cutShort(err)
	}
	// A header's other fields can be large.
	b.headers, b.size = append(b.headers, &tar.Header{Name: strings.Clone(h.Name), Size: h.Size, Mode: h.Mode, ModTime: h.ModTime}), b.size+h.Size
	return nil
}

func cutShort(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: it ends in the middle of a file", ErrInvalid)
	}
	return err
}

func (u *unpacker) handOver() {
	if u.batch != nil {
		u.crew.take(u.batch)
		u.batch = nil
	}
}

// settle waits for all earlier entries.
func (u *unpacker) settle() error {
	u.handOver()
	u.crew.working.Wait()
	return u.crew.err()
}

// alone makes an entry once those before it are made, and before any after it: a link changes where names lead.
func (u *unpacker) alone(h *tar.Header, create func(folder *os.Root, temp string) error) error {
	if u.settle() != nil {
		return nil //nolint:nilerr // It is another entry's, and the crew reports it.
	}
	folder, err := u.enter(path.Dir(path.Clean(h.Name)))
	if err != nil {
		return err
	}
	defer folder.Close()
	return replace(folder, h, func(temp string) error { return create(folder, temp) })
}
