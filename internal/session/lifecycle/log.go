package lifecycle

import (
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
)

// Log is what the lifecycle knows of the session's unread events.
type Log struct {
	// Unread says that the log has to be read.
	Unread bool `json:"unread,omitempty"`
	// Behind says that an event may still be waiting whose doorbell is not counted in From.
	Behind bool `json:"behind,omitempty"`
	// From is the lowest sequence at which the doorbells since the last read allow an event.
	From        uint64   `json:"from,omitempty"`
	TraceParent string   `json:"traceParent,omitempty"`
	Retry       Attempts `json:"retry,omitzero"`
}

// ring counts a doorbell. An unread event has either rung already, and lies at or above some
// First, or has not, and lies above every Floor.
func (l *Log) ring(bell signals.Doorbell) {
	if !l.Unread || l.TraceParent == "" {
		l.TraceParent = bell.TraceParent
	}
	l.Unread = true
	if from := min(bell.First, bell.Floor+1); !bell.Control && (l.From == 0 || from < l.From) {
		l.From = from
	}
}

// startReading returns the sequence that the reader may jump to, or zero if it has to search
// from its cursor. A sleeper's cursor can be millions of messages back.
func (l *Log) startReading() (skipTo uint64) {
	if !l.Behind {
		skipTo = l.From
	}
	l.Unread, l.Behind, l.From = false, true, 0
	return skipTo
}

func (l *Log) failReading(now time.Time) {
	l.Unread, l.Retry = true, l.Retry.failed(now)
}
