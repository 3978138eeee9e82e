package volume

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/snapshot"
)

// These bound what a capture holds, whatever the size of the folder.
const (
	sendLanes    = 4
	batchContent = 2 * snapshot.MaxChunk
	batchRecords = 1024
)

// record is an entry, or else an extent.
type record struct {
	entry       snapshot.Entry
	fingerprint uint64
	extent      snapshot.Extent
	// content is that of an extent that has just been read, and encoded that of one that is to be sent.
	content, encoded []byte
}

// batch is a run of the tree.
type batch struct {
	records          []record
	content, encoded []byte
	prepared         chan struct{}
}

// sender takes records from one goroutine. It hashes and compresses several batches at once, and sends
// them in order, so that what is restored together is stored together.
type sender struct {
	ctx   context.Context
	group *errgroup.Group
	sink  snapshot.Sink
	next  *cacheWriter
	meter *meter

	open       *batch
	free, full chan *batch
	// root is set once the group has ended well.
	root snapshot.ID
}

func startSender(ctx context.Context, group *errgroup.Group, sink snapshot.Sink, next *cacheWriter, meter *meter) *sender {
	s := &sender{
		ctx: ctx, group: group, sink: sink, next: next, meter: meter,
		open: &batch{}, free: make(chan *batch, sendLanes), full: make(chan *batch, sendLanes),
	}
	for range sendLanes - 1 {
		s.free <- &batch{}
	}
	group.Go(s.sendAll)
	return s
}

func (s *sender) add(r record) error {
	if s.open.records = append(s.open.records, r); len(s.open.records) == batchRecords {
		return s.flush()
	}
	return nil
}

// room returns a buffer for the content of the next addChunk.
func (s *sender) room(most int) ([]byte, error) {
	if len(s.open.content)+most > batchContent {
		if err := s.flush(); err != nil {
			return nil, err
		}
	}
	if s.open.content == nil {
		s.open.content = make([]byte, 0, batchContent)
	}
	return s.open.content[len(s.open.content):], nil
}

func (s *sender) addChunk(offset int64, content []byte) error {
	s.open.content = s.open.content[:len(s.open.content)+len(content)]
	return s.add(record{extent: snapshot.Extent{Offset: offset, Size: len(content)}, content: content})
}

func (s *sender) dispatch() {
	b := s.open
	b.prepared = make(chan struct{})
	s.group.Go(func() error {
		err := s.prepare(b)
		if err == nil {
			close(b.prepared)
		}
		return err
	})
	s.full <- b
}

func (s *sender) flush() (err error) {
	s.dispatch()
	s.open, _, err = receive(s.ctx, s.free)
	return err
}

// finish follows the last record.
func (s *sender) finish() error {
	s.dispatch()
	close(s.full)
	return s.ctx.Err()
}

func receive[T any](ctx context.Context, from <-chan T) (value T, ok bool, err error) {
	select {
	case value, ok = <-from:
	case <-ctx.Done():
	}
	return value, ok, ctx.Err()
}

func (s *sender) prepare(b *batch) error {
	var (
		ids     []snapshot.ID
		offered = map[snapshot.ID]*record{}
	)
	for i := range b.records {
		if r := &b.records[i]; r.content != nil {
			if r.extent.Chunk = snapshot.Sum(r.content); offered[r.extent.Chunk] == nil {
				ids, offered[r.extent.Chunk] = append(ids, r.extent.Chunk), r
			}
		}
	}
	if len(ids) == 0 {
		return nil
	}
	missing, err := s.sink.Missing(s.ctx, ids)
	used := 0
	for i, is := range missing {
		if !is {
			continue
		}
		if b.encoded == nil {
			// A chunk grows by a byte at most, and by a little more while it is being compressed.
			b.encoded = make([]byte, batchContent+batchRecords+1<<10)
		}
		r := offered[ids[i]]
		r.encoded = snapshot.Encode(b.encoded[used:], r.content)
		used += len(r.encoded)
	}
	return err
}

func (s *sender) sendAll() error {
	cutter := snapshot.NewCutter(s.sendPiece)
	tree := snapshot.NewEncoder(cutter)
	for {
		b, more, err := receive(s.ctx, s.full)
		if err != nil {
			return err
		} else if !more {
			s.root, err = cutter.Finish()
			return err
		}
		if _, _, err := receive(s.ctx, b.prepared); err != nil {
			return err
		}
		if err := s.send(b, tree); err != nil {
			return err
		}
		b.records, b.content = b.records[:0], b.content[:0]
		s.free <- b
	}
}

func (s *sender) send(b *batch, tree *snapshot.Encoder) (err error) {
	before, moved := tree.Summary(), 0
	for i := 0; err == nil && i < len(b.records); i++ {
		r := &b.records[i]
		if r.entry.Type != 0 {
			s.next.entry(r.entry, r.fingerprint)
			err = tree.Entry(r.entry)
			continue
		}
		s.next.extent(r.extent)
		if err = tree.Extent(r.extent); err == nil && r.encoded != nil {
			moved += len(r.encoded)
			err = s.sink.Put(s.ctx, snapshot.Chunk{ID: r.extent.Chunk, Encoded: r.encoded})
		}
	}
	s.meter.add(snapshot.Progress{Files: tree.Summary().Files - before.Files, Size: tree.Summary().Size - before.Size, Moved: int64(moved)})
	return err
}

func (s *sender) sendPiece(id snapshot.ID, content []byte) error {
	if missing, err := s.sink.Missing(s.ctx, []snapshot.ID{id}); err != nil || !missing[0] {
		return err
	}
	return s.sink.Put(s.ctx, snapshot.Chunk{ID: id, Encoded: snapshot.Encode(nil, content), Tree: true})
}
