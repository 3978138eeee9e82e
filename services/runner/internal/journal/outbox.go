package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sort"
	"sync"

	"github.com/lullwake/lullwake/internal/wire"
)

// entry is an unacknowledged item. Its offset is where it ends.
type entry struct {
	end place
	// finishes is the key of the work whose outcome this is, if it is one.
	finishes string
}

func (j *Journal) before(i int) place {
	if i == 0 {
		return j.state.Head
	}
	return j.entries[i-1].end
}

func (j *Journal) tail() place  { return j.before(len(j.entries)) }
func (j *Journal) used() uint64 { return j.tail().Offset - j.state.Head.Offset }

// free is the room that is neither used nor kept for an outcome.
func (j *Journal) free() uint64 {
	return j.state.Ring - min(j.state.Ring, j.used()+j.running*reservation+j.light*lightReservation)
}

// outputRoom is how much may be undelivered before running commands have to wait.
func (j *Journal) outputRoom() uint64 { return j.state.Ring / 8 * 3 }

// LargestOutput is how much should go in one item, so that several can be on their way.
func (j *Journal) LargestOutput() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return int(min(max(j.outputRoom()/6, wire.UsualOutputData), wire.MaxOutputData))
}

// above returns the index of the first entry whose offset is above the given one.
func (j *Journal) above(offset uint64) int {
	return sort.Search(len(j.entries), func(i int) bool { return j.entries[i].end.Offset > offset })
}

// Changed returns a channel that is closed at the next item or acknowledgement.
func (j *Journal) Changed() <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.changed
}

func (j *Journal) announce() {
	close(j.changed)
	j.changed = make(chan struct{})
}

// await gives up the lock until the outbox changes or ctx ends.
func (j *Journal) await(ctx context.Context) error {
	changed := j.changed
	j.mu.Unlock()
	defer j.mu.Lock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Output adds the output of a running command, waiting while the outbox is full. Here and in
// LastOutput and Finish, ctx bounds only the wait.
func (j *Journal) Output(ctx context.Context, key string, o wire.Output) error {
	return j.add(ctx, wire.OutboxItem{Key: key, Output: &o}, nil, func() uint64 {
		return min(j.free(), j.outputRoom()-min(j.outputRoom(), j.used()))
	})
}

// LastOutput adds what an ended command left in its pipe, which may use room that Output may not.
func (j *Journal) LastOutput(ctx context.Context, key string, o wire.Output) error {
	return j.add(ctx, wire.OutboxItem{Key: key, Output: &o}, nil, j.free)
}

// Finish adds an outcome, and a note that stays in the sandbox. Only an outcome that holds a
// file's content, a listing or a reply may have to wait.
func (j *Journal) Finish(ctx context.Context, key string, o wire.Outcome, note []byte) error {
	return j.add(ctx, wire.OutboxItem{Key: key, Outcome: &o}, note, func() uint64 { return j.free() + j.state.Work[key].reserved() })
}

func (j *Journal) add(ctx context.Context, r wire.OutboxItem, note []byte, room func() uint64) error {
	// A worker would refuse such an item on every attachment, for good.
	if err := r.Validate(); err != nil {
		return fmt.Errorf("an item that breaks the protocol: %w", err)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for {
		if w := j.state.Work[r.Key]; w == nil || w.finished {
			return fmt.Errorf("work %s is not running", r.Key)
		}
		if err := j.put(r, note, room()); !errors.Is(err, ErrNoRoom) || len(j.entries) == 0 {
			return err
		}
		if err := j.await(ctx); err != nil {
			return err
		}
	}
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func (j *Journal) put(r wire.OutboxItem, note []byte, room uint64) (err error) {
	// Spare a waiting command the cost of encoding each time it looks.
	if r.Output != nil && uint64(len(r.Output.Data)) > room || uint64(len(r.Event)) > room {
		return ErrNoRoom
	}
	b := buffers.Get().(*[]byte)
	defer buffers.Put(b)
	if *b, err = encodeEntry(*b, note, r); err != nil {
		return err
	}
	size := uint64(len(*b))
	if size > room {
		return ErrNoRoom
	}
	if j.tail().Offset+size > j.syncedHead+j.state.Ring {
		if err := j.sync(); err != nil {
			return err
		}
	}
	end, err := j.file.writeEntry(j.tail(), j.state.Ring, *b)
	if err == nil && r.Event != nil {
		err = j.Sync()
	}
	if err != nil {
		return err
	}
	j.index(r, note, end)
	j.announce()
	return nil
}

func (j *Journal) index(r wire.OutboxItem, note []byte, end place) {
	w, e := j.state.Work[r.Key], entry{end: end}
	switch o := r.Output; {
	case r.Event != nil, r.Change != nil:
	case o == nil:
		w.finished, w.note, e.finishes = true, bytes.Clone(note), r.Key
		*j.tally(w)--
	case o.Stderr:
		w.Stderr = o.Offset + int64(len(o.Data))
	default:
		w.Stdout = o.Offset + int64(len(o.Data))
	}
	j.entries = append(j.entries, e)
}

// Next waits for the first unacknowledged item whose offset is above after. The item shares memory with buffer.
func (j *Journal) Next(ctx context.Context, after uint64, buffer *[]byte) (wire.OutboxItem, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.above(after) == len(j.entries) {
		if err := j.await(ctx); err != nil {
			return wire.OutboxItem{}, err
		}
	}
	_, b, end, err := j.file.readEntry(buffer, j.before(j.above(after)), j.state.Ring)
	if err != nil {
		return wire.OutboxItem{}, fmt.Errorf("read the outbox: %w", err)
	}
	r, err := wire.DecodeOutboxItem(b)
	r.Offset = end.Offset
	return r, err
}

// Ack drops the items up to and including offset, and returns the keys of the work that is
// thereby forgotten.
func (j *Journal) Ack(offset uint64) (forgotten []string, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	n := j.above(offset)
	if n == 0 {
		return nil, nil
	}
	for _, e := range j.entries[:n] {
		if e.finishes != "" {
			delete(j.state.Work, e.finishes)
			forgotten = append(forgotten, e.finishes)
		}
	}
	j.state.Head, j.entries = j.before(n), j.entries[n:]
	j.announce()
	return forgotten, j.file.save(&j.state, false)
}
