package session

import "time"

// Doorbell says that events have been stored for the session. It carries none of them.
type Doorbell struct {
	// Control says that they are in the control stream, and the sequences are that stream's.
	Control bool `json:"control,omitempty"`
	// First and Last are the lowest and highest sequence of the burst.
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	// Floor is a sequence up to which every event, of any session, had had its doorbell
	// accepted before this one was sent.
	Floor uint64 `json:"floor,omitempty"`
	// TraceParent is that of the burst's first event.
	TraceParent string `json:"traceParent,omitempty"`
}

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
func (l *Log) ring(bell Doorbell) {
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

func (l *Log) finishReading(drained bool) {
	l.Behind, l.Retry = !drained, Attempts{}
}

func (l *Log) failReading(now time.Time) {
	l.Unread, l.Retry = true, l.Retry.failed(now)
}
