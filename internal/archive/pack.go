// Package archive packs a folder into a tar stream, and unpacks one that it does not trust.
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
	"slices"
	"strings"
	"syscall"
	"time"
)

// Pack writes the folder dir to w, with its permission bits, empty folders and symlinks. Names
// are relative to dir. It follows no symlink below dir, and leaves out sockets, FIFOs and devices.
func Pack(ctx context.Context, w io.Writer, dir string) error {
	root, err := openRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	// Most of a tree's writes are headers, padding and small files.
	gathered := bufio.NewWriterSize(w, bufferSize)
	p := packer{out: tar.NewWriter(gathered), buffer: make([]byte, bufferSize)}
	if err := p.addFolder(ctx, root, "."); err != nil {
		return err
	}
	return cmp.Or(p.out.Close(), gathered.Flush())
}

const bufferSize = 128 << 10

// openRoot names dir with a trailing slash, so that opening a FIFO fails instead of waiting.
func openRoot(dir string) (*os.Root, error) {
	if dir == "" {
		return nil, errors.New("the folder's name is empty")
	}
	return os.OpenRoot(dir + "/")
}

// openFolder ends the name in a dot, so that opening a FIFO fails instead of waiting.
func openFolder(root *os.Root, name string) (*os.Root, error) { return root.OpenRoot(name + "/.") }

// packer keeps each folder open while it is in there, so that no path is walked twice.
type packer struct {
	out    *tar.Writer
	buffer []byte
}

func (p *packer) addFolder(ctx context.Context, folder *os.Root, name string) error {
	info, children, err := list(folder)
	if err != nil {
		return named(name, err)
	}
	if err := p.out.WriteHeader(header(tar.TypeDir, name+"/", info)); err != nil {
		return err
	}
	for _, child := range children {
		// One that is missing has been removed since its folder was read.
		if err := cmp.Or(ctx.Err(), p.add(ctx, folder, child, path.Join(name, child.Name()))); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func list(folder *os.Root) (fs.FileInfo, []fs.DirEntry, error) {
	f, err := folder.Open(".")
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	info, statErr := f.Stat()
	children, err := f.ReadDir(0)
	slices.SortFunc(children, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return info, children, cmp.Or(statErr, err)
}

// named gives an error the entry's whole name, where the os package knows only its last part.
func named(name string, err error) error {
	return fmt.Errorf("pack %.200q: %w", name, WithoutPath(err))
}

func (p *packer) add(ctx context.Context, parent *os.Root, entry fs.DirEntry, name string) error {
	switch entry.Type() {
	case fs.ModeDir:
		folder, err := openFolder(parent, entry.Name())
		if err != nil {
			return named(name, err)
		}
		defer folder.Close()
		return p.addFolder(ctx, folder, name)
	case fs.ModeSymlink:
		info, statErr := parent.Lstat(entry.Name())
		target, err := parent.Readlink(entry.Name())
		if err := cmp.Or(statErr, err); err != nil {
			return named(name, err)
		}
		h := header(tar.TypeSymlink, name, info)
		h.Linkname = target
		return p.out.WriteHeader(h)
	case 0:
		return p.addFile(ctx, parent, name)
	}
	return nil
}

func (p *packer) addFile(ctx context.Context, parent *os.Root, name string) error {
	f, err := parent.OpenFile(path.Base(name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return named(name, err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	h := header(tar.TypeReg, name, info)
	h.Size = info.Size()
	if err := p.out.WriteHeader(h); err != nil {
		return err
	}
	n, err := io.CopyBuffer(p.out, &source{ctx: ctx, r: io.LimitReader(f, h.Size)}, p.buffer)
	if err == nil && n < h.Size {
		return fmt.Errorf("%q shrank while it was being packed", name)
	}
	return err
}

func header(kind byte, name string, info fs.FileInfo) *tar.Header {
	// Left alone, archive/tar rounds to the nearest second, which may lie in the future.
	modified := info.ModTime().Truncate(time.Second)
	return &tar.Header{Typeflag: kind, Name: name, Mode: int64(info.Mode().Perm()), ModTime: modified}
}

// source reads until ctx ends.
type source struct {
	ctx context.Context
	r   io.Reader
	// err tells a source that failed from an archive that is malformed.
	err error
}

func (s *source) Read(b []byte) (n int, err error) {
	if err = s.ctx.Err(); err == nil {
		n, err = s.r.Read(b)
	}
	if err != nil && err != io.EOF { //nolint:errorlint // Only the bare value is a clean end.
		s.err = err
	}
	return n, err
}
