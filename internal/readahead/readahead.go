// Package readahead reads a pipe or a terminal in the background, up to a limit. So a caller can
// take all that has come, and can stop waiting for more.
package readahead

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/lullwake/lullwake/internal/await"
)

const (
	// MaxPeek is the most that a caller may wait for. As much again is read while it deals with that.
	MaxPeek  = 4 << 20
	readSize = 64 << 10
	// slack is how much may be discarded before the rest is moved up.
	slack = 1 << 20
)

// Reader is for one goroutine at a time.
type Reader struct {
	ctx             context.Context
	filled, drained await.Flag

	mu sync.Mutex
	// What comes after start in buffer has not been discarded.
	buffer []byte
	start  int
	err    error
}

// New reads source until ctx ends, though a Read that has begun goes on. A Reader is returned as it is.
func New(ctx context.Context, source io.Reader) *Reader {
	r, is := source.(*Reader)
	if !is {
		r = &Reader{ctx: ctx, filled: make(await.Flag, 1), drained: make(await.Flag, 1)}
		go r.fill(source)
	}
	return r
}

func (r *Reader) fill(source io.Reader) {
	for piece := make([]byte, readSize); r.ctx.Err() == nil; {
		if pending, _ := r.buffered(); len(pending) > 2*MaxPeek-readSize {
			select {
			case <-r.drained:
			case <-r.ctx.Done():
			}
			continue
		}
		n, err := source.Read(piece)
		r.mu.Lock()
		if len(r.buffer) > slack {
			// Growing bit by bit would leave several times as much garbage.
			r.buffer = slices.Grow(r.buffer, 2*MaxPeek+slack-len(r.buffer))
		}
		r.buffer, r.err = append(r.buffer, piece[:n]...), err
		r.mu.Unlock()
		if r.filled.Raise(); err != nil {
			return
		}
	}
}

func (r *Reader) buffered() ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.buffer[r.start:], r.err
}

// Peek waits for n bytes, and returns all that there are. The error is the source's if no more will
// come, as io.EOF is, or else that of ctx.
func (r *Reader) Peek(ctx context.Context, n int) ([]byte, error) {
	for {
		pending, err := r.buffered()
		switch {
		case err != nil || len(pending) >= n:
			return pending, err
		case ctx.Err() != nil:
			return pending, ctx.Err()
		}
		select {
		case <-r.filled:
		case <-ctx.Done():
		}
	}
}

// Discard drops n bytes that Peek has returned. What Peek returned must not be used after it.
func (r *Reader) Discard(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.start += n; r.start >= slack || r.start == len(r.buffer) {
		r.buffer, r.start = r.buffer[:copy(r.buffer, r.buffer[r.start:])], 0
	}
	r.drained.Raise()
}

func (r *Reader) Read(p []byte) (int, error) {
	pending, err := r.Peek(r.ctx, 1)
	n := copy(p, pending)
	if r.Discard(n); n < len(pending) {
		return n, nil
	}
	return n, err
}
