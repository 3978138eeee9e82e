package vault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/vault/keep"
)

const (
	// A window is the chunks that are read together. A fetch holds two: the next is read while one is delivered.
	widestWindow, narrowestWindow = 8 << 20, 256 << 10
	// widestGap is how much that is not wanted is read to save a request.
	widestGap = 128 << 10
)

// span is one ranged read.
type span struct {
	copy keep.Object
	place
	// wanted are positions among a window's ids.
	wanted []int
}

// window is the chunks of some ids, each checked.
type window struct {
	chunks [][]byte
	err    error
}

var contents = sync.Pool{New: func() any { return new([snapshot.MaxChunk]byte) }}

// check returns the size of an encoded chunk's content, if that is the id's.
func check(id snapshot.ID, encoded []byte) (size int, err error) {
	buffer := contents.Get().(*[snapshot.MaxChunk]byte)
	defer contents.Put(buffer)
	content, err := snapshot.Decode(buffer[:], id, encoded)
	return len(content), err
}

// Fetch makes an index a [snapshot.Source].
func (x *index) Fetch(ctx context.Context, ids []snapshot.ID, deliver func([]byte) error) error {
	if err := x.cites(ids); err != nil {
		return err
	}
	return x.fetch(ctx, ids, widestWindow, deliver)
}

func (x *index) fetch(ctx context.Context, ids []snapshot.ID, width int, deliver func([]byte) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var reading sync.WaitGroup
	defer reading.Wait()
	defer cancel()
	start := func() chan window {
		if len(ids) == 0 {
			return nil
		}
		read, some := make(chan window, 1), ids[:x.fit(ids, width)]
		ids = ids[len(some):]
		reading.Go(func() {
			chunks, err := x.window(ctx, some, width)
			read <- window{chunks, err}
		})
		return read
	}
	for this := start(); this != nil; {
		next := start()
		w := <-this
		if w.err != nil {
			return w.err
		}
		for _, chunk := range w.chunks {
			if err := deliver(chunk); err != nil {
				return err
			}
		}
		this = next
	}
	return nil
}

// fit counts the first ids that fill a window.
func (x *index) fit(ids []snapshot.ID, width int) (n int) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for ; n < len(ids) && width > 0; n++ {
		width -= int(x.places[short(ids[n])].length)
	}
	return n
}

func (x *index) window(ctx context.Context, ids []snapshot.ID, width int) ([][]byte, error) {
	chunks := make([][]byte, len(ids))
	// Each round but the last has followed a pack to a leaner copy, so this ends.
	for unread := func(chunk []byte) bool { return chunk == nil }; slices.ContainsFunc(chunks, unread); {
		spans, places, err := x.plan(ids, chunks, width)
		if err != nil {
			return nil, err
		}
		reads, ctx := errgroup.WithContext(ctx)
		reads.SetLimit(requestsAtOnce)
		for _, s := range spans {
			reads.Go(func() error {
				data, err := x.read(ctx, s.copy, int64(s.offset), int64(s.length))
				if errors.Is(err, bucket.ErrNotFound) {
					return x.move(ctx, s.pack, s.copy)
				}
				if err != nil {
					return err
				}
				for n, i := range s.wanted {
					chunks[i] = data[places[i].offset-s.offset:][:places[i].length]
					if n > 0 && ids[i] == ids[s.wanted[n-1]] {
						continue
					}
					if _, err := check(ids[i], chunks[i]); err != nil {
						return &mismatchError{s.copy, ids[i], err}
					}
				}
				return nil
			})
		}
		if err := reads.Wait(); err != nil {
			return nil, err
		}
	}
	return chunks, nil
}

// plan joins the chunks that are yet to be read into spans, whose gaps add up to no more than slack.
func (x *index) plan(ids []snapshot.ID, chunks [][]byte, slack int) (spans []span, places []place, err error) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	var order []int
	for i, id := range ids {
		p, ok := x.places[short(id)]
		if !ok {
			return nil, nil, fmt.Errorf("%w: %s", snapshot.ErrMissing, id)
		}
		if places = append(places, p); chunks[i] == nil {
			order = append(order, i)
		}
	}
	slices.SortFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(places[a].pack, places[b].pack), cmp.Compare(places[a].offset, places[b].offset))
	})
	for _, i := range order {
		p := places[i]
		if n := len(spans) - 1; n >= 0 && spans[n].pack == p.pack {
			if s, gap := &spans[n], max(0, int(p.offset)-int(spans[n].end())); gap <= min(widestGap, slack) {
				s.length, s.wanted, slack = max(s.end(), p.end())-s.offset, append(s.wanted, i), slack-gap
				continue
			}
		}
		spans = append(spans, span{x.packs[p.pack], p, []int{i}})
	}
	return spans, places, nil
}
