package serve

import (
	"context"
	"errors"
	"sync"
)

// background runs what must not hold up Serve's loop, so that cancels and output do not wait for it.
type background struct {
	sync.WaitGroup
	// ended takes what is to be done, on the loop's goroutine, when something ends.
	ended chan func() error
	// aborts has the transfers under way, by the keys of their work.
	aborts  map[string]context.CancelCauseFunc
	life    context.Context
	abandon context.CancelFunc
}

var errAborted = errors.New("the transfer is no longer wanted")

func newBackground() *background {
	b := &background{ended: make(chan func() error), aborts: map[string]context.CancelCauseFunc{}}
	b.life, b.abandon = context.WithCancel(context.Background())
	return b
}

// run calls work, which has transferTimeout, and passes on what it returns. key is empty unless it
// can be aborted.
func (b *background) run(ctx context.Context, key string, work func(context.Context) (ended func() error)) {
	ctx, abort := context.WithCancelCause(ctx)
	b.aborts[key] = abort
	b.Go(func() {
		defer abort(nil)
		defer context.AfterFunc(b.life, func() { abort(nil) })()
		ctx, cancel := context.WithTimeout(ctx, transferTimeout)
		defer cancel()
		ended := work(ctx)
		select {
		case b.ended <- func() error { delete(b.aborts, key); return ended() }:
		case <-b.life.Done():
		}
	})
}

func (b *background) abort(key string) { b.aborts[key](errAborted) }
