package serve

import (
	"context"
	"errors"
)

// background runs what must not hold up Serve's loop, so that cancels and output do not wait for it.
type background struct {
	// ended takes what is to be done, on the loop's goroutine, when something ends. awaited counts those to come.
	ended   chan func() error
	awaited int
	// aborts has the transfers under way, by the keys of their work.
	aborts map[string]context.CancelCauseFunc
}

var errAborted = errors.New("the transfer is no longer wanted")

// run calls work, which has transferTimeout, and then has the loop pass its error to ended. key is
// empty unless it can be aborted.
func (b *background) run(ctx context.Context, key string, work func(context.Context) error, ended func(error) error) {
	ctx, abort := context.WithCancelCause(ctx)
	b.aborts[key] = abort
	b.awaited++
	go func() {
		ctx, cancel := context.WithTimeout(ctx, transferTimeout)
		defer cancel()
		err := work(ctx)
		if err != nil && errors.Is(context.Cause(ctx), errAborted) {
			err = errAborted
		}
		abort(nil)
		b.ended <- func() error {
			b.awaited--
			delete(b.aborts, key)
			return ended(err)
		}
	}()
}
