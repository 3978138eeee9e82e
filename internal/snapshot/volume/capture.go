package volume

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/internal/snapshot"
)

// Hold keeps others from writing to a folder until release is called.
type Hold func(context.Context) (o Options, release func(), err error)

// Capture gives sink the chunks that it lacks, from several goroutines, and returns the root for the
// caller to finish with. It calls hold as late as it can, and lets go once all files have been read.
func (v Volume) Capture(ctx context.Context, sink snapshot.Sink, hold Hold) (snapshot.ID, error) {
	known := v.openCache()
	defer known.close()
	if err := known.forgetUnstored(ctx, sink); err != nil {
		return snapshot.ID{}, err
	}
	w, err := v.walk()
	if err != nil {
		return snapshot.ID{}, err
	}
	defer w.close()
	o, release, err := hold(ctx)
	if err != nil {
		return snapshot.ID{}, err
	}
	known.forgetMapped(o.Mapped)
	group, ctx := errgroup.WithContext(ctx)
	next := v.newCacheWriter(o.Mapped)
	c := capture{walker: w, ctx: ctx, known: known, sender: startSender(ctx, group, sink, next, newMeter(o.Progress)), links: map[uint64]link{}}
	group.Go(func() error {
		defer release()
		if err := at(nil, c.visit(w.above, w.top)); err != nil {
			return err
		}
		return c.finish()
	})
	err = group.Wait()
	next.close(err == nil)
	return c.root, err
}

// capture is the walk. It alone touches the files.
type capture struct {
	*walker
	*sender
	splitter
	ctx   context.Context
	known *cache
	// links are by inode, until all their names have been seen.
	links map[uint64]link
}

type link struct{ id, unseen uint64 }

func (c *capture) visit(parent folder, name string) error {
	if err := c.ctx.Err(); err != nil || c.atMount() {
		return err
	}
	n, err := parent.stat(name)
	switch top := len(c.path) == 0; {
	case top && err == nil && n.Type != snapshot.Folder:
		return unix.ENOTDIR
	case !top && (errors.Is(err, fs.ErrNotExist) || err == nil && n.Type == 0):
		return nil
	case err != nil:
		return err
	}
	e := snapshot.Entry{Type: n.Type, Depth: len(c.path), Mode: n.Mode, Modified: n.modified(), Size: n.size, Inode: c.linkID(n)}
	if e.Depth > 0 {
		e.Name = name
	}
	if n.Type == snapshot.Symlink {
		if e.Target, err = parent.target(name); err != nil {
			return err
		}
	}
	switch err := c.add(record{entry: e, fingerprint: c.next.fingerprint(n)}); {
	case err != nil:
		return err
	case n.Type == snapshot.Folder:
		return c.within(parent, name, n, c.visitAll)
	case n.size > 0:
		return c.addContent(parent, name, n)
	}
	return nil
}

func (c *capture) visitAll(f folder) error {
	names, err := f.names()
	for i := 0; err == nil && i < len(names); i++ {
		err = c.step(names[i], func() error { return c.visit(f, names[i]) })
	}
	return err
}

// linkID comes from a file's first name, so that it is the same in a fork, and when other files come and go.
func (c *capture) linkID(n node) uint64 {
	if n.Type == snapshot.Folder || n.links < 2 {
		return 0
	}
	l, seen := c.links[n.inode]
	if !seen {
		l = link{id: shortSum([]byte(strings.Join(c.path, "/"))), unseen: n.links}
	}
	if l.unseen--; l.unseen == 0 {
		delete(c.links, n.inode)
	} else {
		c.links[n.inode] = l
	}
	return l.id
}

func (c *capture) addContent(parent folder, name string, n node) error {
	if cached := c.known.find(c.path, n); cached != nil {
		for x := range cached.extents {
			if err := c.add(record{extent: x}); err != nil {
				return err
			}
		}
		return cached.Err()
	}
	return c.read(parent, name, n, func(f *os.File) error { return c.split(f, n.size, c.room, c.addChunk) })
}
