package record

import (
	"cmp"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

// Deadline is a time at which the session closes or pauses, however busy it is.
type Deadline struct {
	// After is zero if there is none.
	After time.Duration `json:"after,omitempty"`
	// OnAutoResume, if set, takes its place when a use of the session ends a pause.
	OnAutoResume time.Duration `json:"onAutoResume,omitempty"`
	// Then is empty for a close, and else the depth of a pause.
	Then string `json:"then,omitempty"`
	// At is zero while the session is paused.
	At time.Time `json:"at,omitzero"`
	// WakingFrom is the depth of a pause that has ended, until the session has run. It goes back to that
	// if it never does, and otherwise At is counted again from the end of the wake.
	WakingFrom string `json:"wakingFrom,omitempty"`
}

// SetDeadline applies a request, whose time counts from start.
func (l *Life) SetDeadline(start time.Time, request *events.Deadline) {
	if request == nil {
		return
	}
	d := &l.Deadline
	if d.Then = cmp.Or(request.Then, d.Then); d.Then == events.ThenClose {
		d.Then = ""
	}
	if request.OnAutoResume != nil {
		d.OnAutoResume = time.Duration(*request.OnAutoResume)
	}
	if request.After == nil {
		return
	}
	after := time.Duration(*request.After)
	if request.Extend && (d.After == 0 || after > 0 && d.At.After(start.Add(after))) {
		return
	}
	d.After = after
	l.RestartDeadline(start)
}

// RestartDeadline gives the deadline its whole time again.
func (l *Life) RestartDeadline(start time.Time) {
	if l.Deadline.At = (time.Time{}); l.Deadline.After > 0 && l.Paused == "" {
		l.Deadline.At = start.Add(l.Deadline.After).UTC()
	}
}

// Pause has the session rest at a depth, with its deadline lifted, until it is resumed.
func (l *Life) Pause(depth string) {
	l.Paused, l.Deadline.At, l.Deadline.WakingFrom = depth, time.Time{}, ""
}

// Resume ends a pause. awakeBy is when the wake is expected to have ended.
func (l *Life) Resume(awakeBy time.Time, asked bool) {
	if l.Deadline.WakingFrom, l.Paused = l.Paused, ""; !asked && l.Deadline.After > 0 {
		l.Deadline.After = cmp.Or(l.Deadline.OnAutoResume, l.Deadline.After)
	}
	l.RestartDeadline(awakeBy)
}

// DeadlineAt is when the deadline is due, or zero.
func (r *Record) DeadlineAt() time.Time {
	if !r.Open || r.Closing() {
		return time.Time{}
	}
	return r.Deadline.At
}

// closingDeadline is zero unless the deadline closes the session.
func (r *Record) closingDeadline() time.Time {
	if r.Deadline.Then != "" || r.Deadline.WakingFrom != "" {
		return time.Time{}
	}
	return r.Deadline.At
}

func (d Deadline) status() *events.DeadlineStatus {
	if d.After == 0 {
		return nil
	}
	return &events.DeadlineStatus{After: events.Duration(d.After), Then: cmp.Or(d.Then, events.ThenClose), At: d.At}
}
