package record

import (
	"cmp"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

// A timer in a backup may have been put off or lifted since, and nothing is left to say so.

// ProfileTimers are those that a profile gives its sessions, and the most that it lets them ask for.
type ProfileTimers struct{ Lifetime, LifetimeLimit, Asleep, AsleepLimit time.Duration }

// NoteRestore relaxes the timers of a record that has not been written since a restore, and reports
// whether one of them was to close the session.
func (e *Editor) NoteRestore(restoredAt, now time.Time, profile ProfileTimers) bool {
	// A worker may know only of an earlier restore than the record does.
	if !restoredAt.After(e.RestoredAt) {
		return false
	}
	e.RestoredAt = restoredAt
	return e.RelaxTimers(now, profile)
}

// RelaxTimers leaves none that would delete a persistent workspace sooner than the profile's limits
// must, and reports whether one was to close the session. An ephemeral workspace cannot be kept
// without its pod, so its timers only start again. So do the profile's own where it has no limit,
// or no sandbox would ever be closed.
func (e *Editor) RelaxTimers(now time.Time, profile ProfileTimers) bool {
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
	lifetime, age := longest(e.MaxLifetime, profile.LifetimeLimit), now.Sub(e.OpenedAt).Truncate(time.Second)
	if !e.Ephemeral {
		if e.MaxAsleep != profile.Asleep || profile.AsleepLimit > 0 {
			e.MaxAsleep = longest(e.MaxAsleep, profile.AsleepLimit)
		}
		own := e.MaxLifetime > 0 && (e.MaxLifetime == profile.Lifetime || e.MaxLifetime == e.RenewedLifetime)
		if own && profile.Lifetime > 0 && profile.LifetimeLimit == 0 {
			lifetime = max(e.MaxLifetime, profile.Lifetime+age)
			e.RenewedLifetime = lifetime
		}
		if e.Deadline.After > 0 {
			e.Deadline.Then = cmp.Or(e.Deadline.Then, events.DepthSuspend)
		}
	} else if e.MaxLifetime > 0 {
		again := e.MaxLifetime + age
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
