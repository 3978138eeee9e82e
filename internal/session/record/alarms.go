package record

import (
	"slices"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

// An alarm waits in the record, under a timer of the workflow or of Serve. When it is due, the
// session sends itself a session.wake, which takes its turn like any other. That event's id is
// fixed, so sending it again after a crash does nothing.

// alarmRetry puts off an alarm that finds the session's queue full.
const alarmRetry = 10 * time.Second

// OtherAlarms returns those that a new alarm does not replace.
func (l *Life) OtherAlarms(next events.Alarm) []events.Alarm {
	return slices.DeleteFunc(slices.Clone(l.Alarms), func(a events.Alarm) bool {
		return a.Name != "" && a.Name == next.Name || a.Source == next.Source && a.ID == next.ID
	})
}

// Schedule adds an alarm, in the place of any with its name or id.
func (l *Life) Schedule(next events.Alarm) {
	l.Alarms = append(l.OtherAlarms(next), next)
	slices.SortStableFunc(l.Alarms, func(a, b events.Alarm) int { return a.At.Compare(b.At) })
}

// CancelAlarm reports whether the event with a key had an alarm pending.
func (e *Editor) CancelAlarm(key string) bool {
	i := slices.IndexFunc(e.Alarms, func(a events.Alarm) bool { return WorkKey(a.Source, a.ID) == key })
	if i >= 0 {
		e.Alarms = slices.Delete(e.Alarms, i, i+1)
		e.Save()
	}
	return i >= 0
}

// AlarmAt is when the next alarm is due, or zero.
func (r *Record) AlarmAt() time.Time {
	if len(r.Alarms) == 0 || r.Closing() {
		return time.Time{}
	}
	return r.Alarms[0].At
}

// SendAlarm has the next alarm sent, and reports whether one was due.
func (e *Editor) SendAlarm(now time.Time) bool {
	due := e.Reached(now, e.AlarmAt())
	if due {
		e.Do(SendAlarm{e.Alarms[0]})
	}
	return due
}

// AlarmSent answers a [SendAlarm]. full says that the session's queue had no room for it.
func (e *Editor) AlarmSent(now time.Time, full bool) {
	due := e.Alarms[0]
	if e.Alarms = e.Alarms[1:]; full {
		due.At = e.Clock(now).UTC().Add(alarmRetry)
		e.Schedule(due)
	}
	e.Save()
}
