package record

import (
	"cmp"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

// A timer in a backup may have been put off or lifted since, and nothing is left to say so.

// NoteRestore relaxes the timers of a record that has not been written since a restore, and reports
// whether one of them was to close the session.
func (e *Editor) NoteRestore(restoredAt, now time.Time, lifetimeLimit, asleepLimit time.Duration) bool {
	if e.RestoredAt.Equal(restoredAt) || restoredAt.IsZero() {
		return false
	}
	e.RestoredAt = restoredAt
	return e.RelaxTimers(now, lifetimeLimit, asleepLimit)
}

// RelaxTimers leaves none that would delete a persistent workspace sooner than the profile's limits
// must, and reports whether one was to close the session. An ephemeral workspace cannot be kept
// without its pod, so its timers only start again.
func (e *Editor) RelaxTimers(now time.Time, lifetimeLimit, asleepLimit time.Duration) bool {
	if !e.Open || e.Closing() {
		return false
	}
	now = e.Clock(now).UTC()
	closes := e.MaxLifetime > 0 || e.MaxAsleep > 0 || e.Deadline.After > 0 && e.Deadline.Then == ""
	if !e.ActiveAt.IsZero() {
		e.ActiveAt = now
	}
	if e.Deadline.After > 0 && e.Deadline.At.Before(now.Add(e.Deadline.After)) {
		e.RestartDeadline(now)
	}
	lifetime := longest(e.MaxLifetime, lifetimeLimit)
	if !e.Ephemeral {
		e.MaxAsleep = longest(e.MaxAsleep, asleepLimit)
		if e.Deadline.After > 0 {
			e.Deadline.Then = cmp.Or(e.Deadline.Then, events.DepthSuspend)
		}
	} else if e.MaxLifetime > 0 {
		again := e.MaxLifetime + now.Sub(e.OpenedAt).Truncate(time.Second)
		lifetime = max(e.MaxLifetime, min(again, cmp.Or(lifetime, again)))
	}
	if e.MaxAsleep > 0 {
		e.WantedAt = now
	}
	if lifetime != e.MaxLifetime {
		e.MaxLifetime = lifetime
		e.SetAmended(true)
	}
	return closes
}

// longest is the most that a timer can have been set to. Zero is for ever.
func longest(timer, limit time.Duration) time.Duration {
	if timer == 0 || limit == 0 {
		return 0
	}
	return max(timer, limit)
}
