// Package usage has the rules by which what sessions use is counted, kept and added up. It does no
// I/O and reads no clock.
//
// Nothing is lost or counted twice, because of three steps:
//   - A [Meter] is part of the record, so a count is stored by the very write that moves the state or
//     the cursor past what it counts.
//   - Its tally is sealed by a write before it is filed, and is then filed by every task until one has
//     stored that it was.
//   - A [Day] knows the serial of the last tally that it took, and takes none again.
package usage

import (
	"slices"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

// meterSpans is how many spans of each measure a record should hold.
const meterSpans = 16

// Tally is what a session has used under one set of labels.
type Tally struct {
	// Serial rises with each of the session's tallies. It follows the clock, so that it does even if the record is lost.
	Serial int64 `json:"serial,omitempty"`
	// Awake and Dozing count milliseconds, and Stored bytes.
	Awake    Series `json:"awake,omitempty"`
	Dozing   Series `json:"dozing,omitempty"`
	Commands Series `json:"commands,omitempty"`
	Stored   Series `json:"stored,omitempty"`
}

const measures = 4

func (t *Tally) series() [measures]*Series {
	return [...]*Series{&t.Awake, &t.Dozing, &t.Commands, &t.Stored}
}

func (t *Tally) longest() int {
	return max(len(t.Awake), len(t.Dozing), len(t.Commands), len(t.Stored))
}

// Empty reports whether nothing has been counted.
func (t *Tally) Empty() bool { return t.longest() == 0 }

// Meter is what a record keeps of usage.
type Meter struct {
	Tally
	// Through is the millisecond up to which time has been counted.
	Through int64 `json:"through,omitempty"`
	// Sealed says that the tally may have been filed, and so must not change.
	Sealed bool `json:"sealed,omitempty"`
	// Snapshot is the last event whose snapshot was counted. They take turns, so none before it is new.
	Snapshot Message `json:"snapshot,omitzero"`
}

// Message names a stored event.
type Message struct {
	Log      string `json:"log"`
	Sequence uint64 `json:"sequence"`
}

// Advance counts the time up to now of a state that began at since.
func (m *Meter) Advance(state events.State, since, now time.Time) {
	if since.IsZero() {
		since = now
	}
	if m.Serial == 0 {
		m.Serial = since.UnixMilli()
	}
	from := max(m.Through, since.UnixMilli())
	m.Through = max(from, now.UnixMilli())
	switch span := (Span{from, m.Through, m.Through - from}); {
	case state == events.StateDozing:
		m.Dozing = m.Dozing.plus(meterSpans, span)
	case state.HasPod():
		m.Awake = m.Awake.plus(meterSpans, span)
	}
}

// CountCommand counts one that started at a time.
func (m *Meter) CountCommand(at time.Time) { m.Commands = m.Commands.plus(meterSpans, moment(at, 1)) }

// CountStored counts the bytes of a snapshot.
func (m *Meter) CountStored(at time.Time, bytes int64) {
	m.Stored = m.Stored.plus(meterSpans, moment(at, bytes))
}

func moment(at time.Time, amount int64) Span {
	return Span{at.UnixMilli(), at.UnixMilli() + 1, amount}
}

// Crowded reports whether the tally has become too large to stay in the record.
func (m *Meter) Crowded() bool { return m.longest() > meterSpans }

// Take returns the tally, and begins the next.
func (m *Meter) Take() (taken Tally) {
	taken, m.Tally, m.Sealed = m.Tally, Tally{Serial: max(m.Serial+1, m.Through)}, false
	return taken
}

// Unfiled returns the tallies that the meter would give if it were read now, in a state that began at since.
func (m *Meter) Unfiled(state events.State, since, now time.Time) (tallies []Tally) {
	ahead := *m
	if ahead.Sealed {
		tallies = append(tallies, ahead.Take())
	}
	ahead.Advance(state, since, now)
	return slices.DeleteFunc(append(tallies, ahead.Tally), func(t Tally) bool { return t.Empty() })
}
