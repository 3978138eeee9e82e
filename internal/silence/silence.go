// Package silence notices a peer that has stopped sending.
package silence

import (
	"context"
	"sync/atomic"
	"time"
)

// Await returns true once heard has stayed unset for beats intervals in a row, and false if ctx
// ends first. It counts ticks rather than reading the clock, so that time in which this process
// did not run is not held against the peer.
func Await(ctx context.Context, heard *atomic.Bool, interval time.Duration, beats int) bool {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for silent := 0; silent < beats; {
		select {
		case <-ctx.Done():
			return false
		case <-ticker.C:
		}
		if silent++; heard.Swap(false) {
			silent = 0
		}
	}
	return true
}
