package volume

import (
	"context"
	"fmt"
	"sync"

	"github.com/lullwake/lullwake/internal/disk"
	"github.com/lullwake/lullwake/internal/snapshot"
)

const (
	// An order is one fetch. It is large, since a store reads long runs best, but is never held whole.
	// Its files keep their folders open, and those with hard links are open themselves.
	ordersAtOnce     = 2
	orderSize        = 64 << 20
	orderDescriptors = 512
	// A load is what has come of an order, and is written by one goroutine. These bound a restore's memory.
	loadsAtOnce = 6
	loadSize    = snapshot.MaxEncoded
	// syncAhead is the least size of a part that the disk is set to work on at once.
	syncAhead = 64 << 10
)

// crew fetches, checks and writes the content of files. One goroutine gives it work.
type crew struct {
	// ctx ends at the first failure, which is its cause.
	ctx    context.Context
	fail   context.CancelCauseFunc
	source snapshot.Source
	meter  *meter

	order             []part
	size, descriptors int
	ordering          chan struct{}
	free              chan *load
	working           sync.WaitGroup
}

type part struct {
	snapshot.Extent
	file *newFile
	// length is that of its encoded chunk, once that is in a load.
	length int
}

type load struct {
	parts            []part
	encoded, content []byte
}

func newCrew(ctx context.Context, source snapshot.Source, meter *meter) *crew {
	c := &crew{source: source, meter: meter, ordering: make(chan struct{}, ordersAtOnce), free: make(chan *load, loadsAtOnce)}
	c.ctx, c.fail = context.WithCancelCause(ctx)
	for range loadsAtOnce {
		c.free <- &load{}
	}
	return c
}

func (c *crew) assign(f *newFile, x snapshot.Extent) {
	if c.size >= orderSize || c.descriptors >= orderDescriptors || len(c.order) == snapshot.MaxBatch {
		c.dispatch()
	}
	if len(c.order) == 0 || c.order[len(c.order)-1].file.in != f.in {
		c.descriptors++
	}
	if f.linked && (len(c.order) == 0 || c.order[len(c.order)-1].file != f) {
		c.descriptors++
	}
	f.users.Add(1)
	c.order, c.size = append(c.order, part{Extent: x, file: f}), c.size+x.Size
}

func (c *crew) dispatch() {
	order := c.order
	c.order, c.size, c.descriptors = nil, 0, 0
	c.ordering <- struct{}{}
	c.working.Go(func() {
		defer func() { <-c.ordering }()
		c.fetch(order)
	})
}

func (c *crew) note(err error) {
	if err != nil {
		c.fail(err)
	}
}

// finish is the last call, after the giver's own work has ended with err. It returns the first failure.
func (c *crew) finish(err error) error {
	if c.note(err); len(c.order) > 0 {
		c.dispatch()
	}
	c.working.Wait()
	defer c.fail(nil)
	return context.Cause(c.ctx)
}

func (c *crew) fetch(order []part) {
	ids := make([]snapshot.ID, len(order))
	for i, p := range order {
		ids[i] = p.Chunk
	}
	l := <-c.free
	if c.ctx.Err() == nil {
		c.note(c.source.Fetch(c.ctx, ids, func(encoded []byte) error {
			if len(l.encoded)+len(encoded) > loadSize {
				c.unload(l)
				l = <-c.free
			}
			order[0].length = len(encoded)
			l.parts, l.encoded, order = append(l.parts, order[0]), append(l.encoded, encoded...), order[1:]
			return nil
		}))
	}
	// After a failure, the rest only have to let go of their files.
	l.parts = append(l.parts, order...)
	c.unload(l)
}

func (c *crew) unload(l *load) {
	c.working.Go(func() {
		encoded := l.encoded
		for _, p := range l.parts {
			if c.ctx.Err() == nil {
				c.note(at(p.file.path, c.write(l, p, encoded[:p.length])))
			}
			c.note(p.file.release(c.ctx))
			encoded = encoded[p.length:]
		}
		l.parts, l.encoded = nil, l.encoded[:0]
		c.free <- l
	})
}

func (c *crew) write(l *load, p part, encoded []byte) (err error) {
	if l.content, err = snapshot.Decode(l.content, p.Chunk, encoded); err != nil {
		return err
	} else if len(l.content) != p.Size {
		return fmt.Errorf("%w: chunk %s does not have the %d bytes that the tree says", snapshot.ErrCorrupt, p.Chunk, p.Size)
	}
	if err := p.file.create(); err != nil {
		return err
	}
	if _, err := p.file.file.WriteAt(l.content, p.Offset); err != nil {
		return err
	}
	if p.Size >= syncAhead {
		disk.BeginSync(p.file.file, p.Offset, int64(p.Size))
	}
	c.meter.add(snapshot.Progress{Size: int64(p.Size), Moved: int64(len(encoded))})
	return nil
}
