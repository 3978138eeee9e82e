// Package await has the small waits that loops share.
package await

import (
	"context"
	"iter"
	"time"
)

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Ticks yields after each interval until ctx ends. Like a [time.Ticker], it drops those that the loop is too slow for.
func Ticks(ctx context.Context, interval time.Duration) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		for ticks := time.Tick(interval); ; {
			select {
			case <-ctx.Done():
				return
			case now := <-ticks:
				if !yield(now) {
					return
				}
			}
		}
	}
}

// Flag tells the loop that receives from it that there is something to look at. Make it with room for one.
type Flag chan struct{}

// Raise never blocks. A flag that is up stays up.
func (f Flag) Raise() {
	select {
	case f <- struct{}{}:
	default:
	}
}
