package usage

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

const (
	dayLength = int64(24 * time.Hour / time.Millisecond)
	// daySpans is how many spans of each measure a day keeps before it gives up detail.
	daySpans = 64
)

// Day is what a session has used on one day of UTC, under one set of labels.
type Day struct {
	// Start is in milliseconds of Unix time.
	Start  int64             `json:"start"`
	Labels map[string]string `json:"labels,omitempty"`
	Tally
}

// Key tells a day from all others of its tenant.
type Key struct {
	Start   int64
	Session string
	// Labels is a hash of them.
	Labels string
}

// Key returns the day's, for a session.
func (d *Day) Key(session string) Key {
	var text []byte
	if len(d.Labels) > 0 {
		text, _ = json.Marshal(d.Labels) // Text always encodes, and in the order of its keys.
	}
	return Key{d.Start, session, fmt.Sprintf("%.12x", sha256.Sum256(text))}
}

// Days splits a tally at each midnight.
func (t Tally) Days(labels map[string]string) (days []Day) {
	byStart := map[int64]*Day{}
	for i, series := range t.series() {
		series.split(0, math.MaxInt64, dayLength, func(start int64, part Span) {
			if byStart[start] == nil {
				byStart[start] = &Day{Start: start, Labels: labels, Tally: Tally{Serial: t.Serial}}
			}
			into := byStart[start].series()[i]
			*into = append(*into, part)
		})
	}
	for _, start := range slices.Sorted(maps.Keys(byStart)) {
		days = append(days, *byStart[start])
	}
	return days
}

// Has reports whether a tally's part of the day has been added to it.
func (d *Day) Has(part Day) bool { return d.Serial >= part.Serial }

// Add takes a tally's part of the day, and reports whether that was new.
func (d *Day) Add(part Day) bool {
	if d.Has(part) {
		return false
	}
	d.Start, d.Labels, d.Serial = part.Start, part.Labels, part.Serial
	for i, series := range d.series() {
		*series = series.plus(daySpans, *part.series()[i]...)
	}
	return true
}
