package volume

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/internal/snapshot"
)

// builder makes the entries of a tree where nothing else looks. It makes folders and links itself, and
// leaves files to its crew.
type builder struct {
	*crew
	tree *cursor
	// scratch is a folder on the same mount. It has a name for each set of hard links.
	scratch folder
	// dropped are the bits that files do not get.
	dropped uint32
}

// site is a folder that is being filled. The last of its users gives it its traits, if it has any.
type site struct {
	folder
	path   []string
	traits *traits
	users  atomic.Int32
}

func newSite(f folder, path []string, t *traits) *site {
	s := &site{folder: f, path: slices.Clone(path), traits: t}
	s.users.Add(1)
	return s
}

func (s *site) release() error {
	if s.users.Add(-1) > 0 {
		return nil
	}
	defer s.close()
	if s.traits == nil {
		return nil
	}
	return at(s.path, s.give(".", *s.traits))
}

// build makes the tree's entry, with all that it holds, and moves past them. A folder that is
// movable is left open to its owner.
func (b *builder) build(in *site, name string, movable bool) error {
	e := b.tree.entry
	if err := b.ctx.Err(); err != nil {
		return err
	}
	if e.Type != snapshot.Folder {
		if err := b.buildLeaf(in, name, e); err != nil {
			return at(b.tree.Path(), err)
		}
		b.meter.add(snapshot.Progress{Files: 1})
		b.tree.next()
		return b.tree.Err()
	}
	f, err := in.make(name)
	if err != nil {
		return at(b.tree.Path(), err)
	}
	t := traitsOf(e)
	if movable {
		t.Mode |= mayChange
	}
	s := newSite(f, b.tree.Path(), &t)
	err = b.fill(s)
	return cmp.Or(err, s.release())
}

// fill makes all that the tree's entry holds.
func (b *builder) fill(s *site) (err error) {
	e := b.tree.entry
	for b.tree.next(); err == nil && b.tree.inside(e); {
		err = b.build(s, b.tree.entry.Name, false)
	}
	return cmp.Or(err, b.tree.Err())
}

func linkName(e snapshot.Entry) string { return strconv.FormatUint(e.Inode, 16) }

func (b *builder) buildLeaf(in *site, name string, e snapshot.Entry) (err error) {
	if e.Inode != 0 {
		if err := b.scratch.link(linkName(e), in.folder, name); !errors.Is(err, fs.ErrNotExist) {
			b.skip()
			return err
		}
	}
	switch e.Type {
	case snapshot.File:
		err = b.buildFile(in, name, e)
	case snapshot.Symlink:
		if err = uninterrupted(func() error { return unix.Symlinkat(e.Target, in.fd, name) }); err == nil {
			err = in.give(name, traitsOf(e))
		}
	default:
		err = b.buildFIFO(in, name, e)
	}
	if err != nil || e.Inode == 0 {
		return err
	}
	return in.link(name, b.scratch, linkName(e))
}

// skip counts the content of the tree's entry as dealt with.
func (b *builder) skip() {
	for x := range b.tree.extents {
		b.meter.add(snapshot.Progress{Size: int64(x.Size)})
	}
}

// buildFIFO goes by way of the scratch folder, since macOS makes one only at a whole path. A link,
// unlike a move, replaces nothing.
func (b *builder) buildFIFO(in *site, name string, e snapshot.Entry) error {
	path := filepath.Join(b.scratch.file.Name(), "fifo")
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return err
	}
	return cmp.Or(b.scratch.give("fifo", traitsOf(e)), b.scratch.link("fifo", in.folder, name), os.Remove(path))
}

func (b *builder) buildFile(in *site, name string, e snapshot.Entry) (err error) {
	e.Mode &^= b.dropped
	f := &newFile{in: in, name: name, path: slices.Clone(b.tree.Path()), traits: traitsOf(e), size: e.Size, linked: e.Inode != 0}
	in.users.Add(1)
	f.users.Add(1)
	if f.linked {
		err = f.create()
	}
	for x := range b.tree.extents {
		if err != nil || b.ctx.Err() != nil {
			break
		}
		f.covered = x.End()
		b.assign(f, x)
	}
	return cmp.Or(err, b.tree.Err(), f.release(b.ctx))
}

// newFile is made by the first of its users, and finished by the last.
type newFile struct {
	in            *site
	name          string
	path          []string
	traits        traits
	size, covered int64
	users         atomic.Int32
	// linked says that it has other names, for which it is made at once.
	linked bool

	once sync.Once
	file *os.File
	err  error
}

func (f *newFile) create() error {
	f.once.Do(func() { f.file, f.err = f.in.open(f.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL) })
	return f.err
}

func (f *newFile) release(ctx context.Context) error {
	if f.users.Add(-1) > 0 {
		return nil
	}
	err := ctx.Err()
	if err == nil {
		err = f.create()
	}
	if err == nil && f.covered < f.size {
		err = f.file.Truncate(f.size)
	}
	if err = cmp.Or(err, f.file.Close()); err == nil {
		err = f.in.give(f.name, f.traits)
	}
	return cmp.Or(at(f.path, err), f.in.release())
}
