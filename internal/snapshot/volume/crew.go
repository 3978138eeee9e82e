package volume

import (
	"context"
	"fmt"
	"sync"

	"github.com/lullwake/lullwake/internal/disk"
	"github.com/lullwake/lullwake/internal/snapshot"
)

// These bound what a restore holds, in memory and in open folders, whatever the size of the tree.
const (
	fetchLanes = 4
	loadSize   = 4 * snapshot.MaxChunk
	loadParts  = 512
	// syncAhead is the least size of a part that the disk is set to work on at once.
	syncAhead = 64 << 10
)

// crew fetches, checks and writes the content of files, several loads at once. One goroutine gives it work.
type crew struct {
	// ctx ends at the first failure, which is its cause.
	ctx    context.Context
	fail   context.CancelCauseFunc
	source snapshot.Source
	meter  *meter

	parts   []part
	size    int
	lanes   chan *lane
	working sync.WaitGroup
}

type part struct {
	snapshot.Extent
	file *newFile
}

type lane struct{ encoded, content []byte }

func newCrew(ctx context.Context, source snapshot.Source, meter *meter) *crew {
	c := &crew{source: source, meter: meter, lanes: make(chan *lane, fetchLanes)}
	c.ctx, c.fail = context.WithCancelCause(ctx)
	for range fetchLanes {
		c.lanes <- &lane{}
	}
	return c
}

func (c *crew) assign(f *newFile, x snapshot.Extent) {
	if c.size+x.Size > loadSize || len(c.parts) == loadParts {
		c.dispatch()
	}
	f.users.Add(1)
	c.parts, c.size = append(c.parts, part{x, f}), c.size+x.Size
}

func (c *crew) dispatch() {
	parts, l := c.parts, <-c.lanes
	c.parts, c.size = nil, 0
	c.working.Go(func() {
		defer func() { c.lanes <- l }()
		chunks, err := c.fetch(l, parts)
		c.note(err)
		for i, p := range parts {
			if c.ctx.Err() == nil {
				c.note(at(p.file.path, c.write(l, p, chunks[i])))
			}
			c.note(p.file.release(c.ctx))
		}
	})
}

func (c *crew) note(err error) {
	if err != nil {
		c.fail(err)
	}
}

// finish is the last call, after the giver's own work has ended with err. It returns the first failure.
func (c *crew) finish(err error) error {
	if c.note(err); len(c.parts) > 0 {
		c.dispatch()
	}
	c.working.Wait()
	defer c.fail(nil)
	return context.Cause(c.ctx)
}

// fetch takes a whole load before any is written, since the next cannot come until then.
func (c *crew) fetch(l *lane, parts []part) (chunks [][]byte, err error) {
	if err := c.ctx.Err(); err != nil {
		return nil, err
	}
	ids, most := make([]snapshot.ID, len(parts)), len(parts)
	for i, p := range parts {
		ids[i], most = p.Chunk, most+p.Size
	}
	if l.encoded = l.encoded[:0]; cap(l.encoded) < most {
		l.encoded = make([]byte, 0, min(2*most, loadSize+loadParts))
	}
	err = c.source.Fetch(c.ctx, ids, func(encoded []byte) error {
		// A chunk is stored as it is unless that is larger, so this keeps a load to its size.
		if p := parts[len(chunks)]; len(encoded) > p.Size+1 {
			return at(p.file.path, wrongSize(p))
		}
		l.encoded = append(l.encoded, encoded...)
		chunks = append(chunks, l.encoded[len(l.encoded)-len(encoded):])
		return nil
	})
	return chunks, err
}

func wrongSize(p part) error {
	return fmt.Errorf("%w: chunk %s does not have the %d bytes that the tree says", snapshot.ErrCorrupt, p.Chunk, p.Size)
}

func (c *crew) write(l *lane, p part, encoded []byte) (err error) {
	if l.content, err = snapshot.Decode(l.content, p.Chunk, encoded); err != nil {
		return err
	} else if len(l.content) != p.Size {
		return wrongSize(p)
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
