// Package heap spaces out garbage collections in a program that holds little and passes much on.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// headroom is the least that is allocated between collections. By default that is only as much as
	// is in use, and NATS's client allocates every message: a transfer would collect every few chunks.
	headroom = 32 << 20
	// smallest is the heap that the runtime reckons with when less is in use.
	smallest = 4 << 20
)

// Relax holds from now on, unless $GOGC is set. It changes nothing once more than the headroom is in use.
func Relax() {
	if os.Getenv("GOGC") == "" {
		adjust(0)
	}
}

// adjust runs again after each collection.
func adjust(was int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	// Setting it stops the world, so it goes in steps that seldom change.
	percent := 50 * int(max(2, 2*headroom/max(live[0].Value.Uint64(), smallest)))
	if percent != was {
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*byte), adjust, percent)
}
