package blob

import (
	"context"
	"time"
)

const maxWindow = 4 << 20

// A window is how many bytes may be on their way. It keeps to about a second's worth, so that a
// slow link is not taken for a dead one, by either end.
type window int

// adjust takes the time for which something was on its way.
func (w *window) adjust(took time.Duration) {
	if took < time.Second {
		*w = min(max(2**w, ChunkSize), maxWindow)
	} else {
		*w /= 2
	}
}

// shares bounds the memory of a process's transfers. One that has a share takes up to 7 MiB. The
// others go a small chunk at a time, and wait for nobody.
var shares = make(chan struct{}, 8)

// takeShare reports whether there was one, which is held until ctx ends.
func takeShare(ctx context.Context) bool { return takeOne(ctx, shares) }

func takeOne(ctx context.Context, of chan struct{}) bool {
	select {
	case of <- struct{}{}:
		context.AfterFunc(ctx, func() { <-of })
		return true
	default:
		return false
	}
}
