// Package heap spaces garbage collections to suit a program. $GOGC overrides it.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// smallest is the heap that the runtime reckons with when less is in use.
	smallest = 4 << 20
	// step keeps the percentage from changing often, since setting it stops the world.
	step = 50
)

// pace is how much is allocated between collections: about headroom bytes, or if that is more,
// percent of what is in use.
type pace struct {
	headroom uint64
	percent  int
}

var (
	relaxed = pace{headroom: 32 << 20, percent: 100}
	tight   = pace{headroom: 8 << 20, percent: 25}
)

// Relax is for a program that holds little and passes much on. NATS's client allocates every
// message, so by default a transfer would collect every few chunks.
func Relax() { relaxed.begin() }

// Tighten is for a program that may hold much and allocates little. By default it would take twice what it holds.
func Tighten() { tight.begin() }

func (p pace) begin() {
	if os.Getenv("GOGC") == "" {
		p.adjust(0)
	}
}

// adjust runs again after each collection.
func (p pace) adjust(was int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := p.percentFor(live[0].Value.Uint64())
	if percent != was {
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*byte), p.adjust, percent)
}

func (p pace) percentFor(live uint64) int {
	return max(p.percent, step*int(100/step*p.headroom/max(live, smallest)))
}
