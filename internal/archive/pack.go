// Package archive packs a folder into a tar stream, and unpacks one that it does not trust.
package archive

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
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
	p := packer{root: root, out: tar.NewWriter(w), buffer: make([]byte, bufferSize)}
	if err := p.add(ctx, "."); err != nil {
		return err
	}
	return p.out.Close()
}

const bufferSize = 64 << 10

// openRoot names dir with a trailing slash, so that opening a FIFO fails instead of waiting.
func openRoot(dir string) (*os.Root, error) {
	if dir == "" {
		return nil, errors.New("the folder's name is empty")
	}
	return os.OpenRoot(dir + "/")
}

type packer struct {
	root   *os.Root
	out    *tar.Writer
	buffer []byte
}

func (p *packer) add(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	info, err := p.root.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil // removed since its folder was read
	case err != nil:
		return err
	case info.IsDir():
		return p.addFolder(ctx, name, info)
	case info.Mode().IsRegular():
		return p.addFile(ctx, name)
	case info.Mode().Type() == fs.ModeSymlink:
		h := header(tar.TypeSymlink, name, info)
		if h.Linkname, err = p.root.Readlink(name); err != nil {
			return err
		}
		return p.out.WriteHeader(h)
	}
	return nil
}

func (p *packer) addFolder(ctx context.Context, name string, info fs.FileInfo) error {
	folder, err := p.root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	children, err := folder.Readdirnames(0)
	if err := errors.Join(err, folder.Close()); err != nil {
		return err
	}
	if err := p.out.WriteHeader(header(tar.TypeDir, name+"/", info)); err != nil {
		return err
	}
	slices.Sort(children)
	for _, child := range children {
		if err := p.add(ctx, path.Join(name, child)); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) addFile(ctx context.Context, name string) error {
	f, err := p.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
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
