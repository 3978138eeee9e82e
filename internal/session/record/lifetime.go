package record

import (
	"cmp"
	"time"
)

// LifetimeEnd is when the session's lifetime runs out, or zero if it has none.
func (r *Record) LifetimeEnd() time.Time {
	if r.MaxLifetime == 0 {
		return time.Time{}
	}
	return r.OpenedAt.Add(r.MaxLifetime)
}

// Sleeps reports whether the session is open and has no pod until its next event.
func (r *Record) Sleeps() bool {
	return r.Open && r.Change.State.Sleeps()
}

// SleepEnd is when the session will have slept for as long as it may, or zero.
func (r *Record) SleepEnd() time.Time {
	if r.MaxAsleep == 0 || !r.Rests() {
		return time.Time{}
	}
	return r.SleptSince().Add(r.MaxAsleep)
}

// ReadBy is when the log has to be read for a timer, since only its reader can tell that no event
// is waiting to put that off.
func (r *Record) ReadBy() time.Time { return Earliest(r.SleepEnd(), r.DeadlineAt()) }

// SleptSince is the time from which a sleep counts. A doze is part of it.
func (r *Record) SleptSince() time.Time {
	if since := cmp.Or(r.DozedAt, r.ChangedAt); since.After(r.WantedAt) {
		return since
	}
	return r.WantedAt
}

// ClosesAt is when a timer closes the session if no more events come, or zero if that is not
// known to happen.
func (r *Record) ClosesAt() time.Time {
	if !r.Open {
		return time.Time{}
	}
	end := r.SleepEnd()
	if len(r.Alarms) > 0 && !r.Alarms[0].At.After(end) {
		// It will wake first, and nobody can say for how long.
		end = time.Time{}
	}
	return Earliest(r.LifetimeEnd(), r.closingDeadline(), end)
}

// LastsUntil is how long the session is sure to stay open unless it is told otherwise, even if it
// sleeps from now on between its alarms. Zero is for ever.
func (r *Record) LastsUntil(now time.Time) time.Time {
	if r.MaxAsleep == 0 {
		return r.LifetimeEnd()
	}
	end := now.Add(r.MaxAsleep)
	if r.Rests() || !r.DozedAt.IsZero() {
		end = Earliest(end, r.SleptSince().Add(r.MaxAsleep))
	}
	for _, alarm := range r.Alarms {
		if next := alarm.At.Add(r.MaxAsleep); !alarm.At.After(end) && next.After(end) {
			end = next
		}
	}
	return Earliest(r.LifetimeEnd(), end)
}

// Earliest returns the first of the times that are not zero, or zero.
func Earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

// unaskedLifetime is what the first release gave every session that named none.
const unaskedLifetime = 48 * time.Hour

// MayHaveUnaskedLifetime reports whether a persistent workspace may be about to be deleted for a
// lifetime that nobody chose.
func (r *Record) MayHaveUnaskedLifetime() bool {
	return r.Open && !r.Ephemeral && !r.LifetimeChosen && r.MaxLifetime == unaskedLifetime
}

// DropUnaskedLifetime gives such a session the lifetime that its profile has now, and never a
// shorter one than it had.
func (r *Record) DropUnaskedLifetime(ofProfile time.Duration) {
	if !r.MayHaveUnaskedLifetime() {
		return
	}
	r.LifetimeChosen = true
	if ofProfile == 0 || ofProfile > r.MaxLifetime {
		r.MaxLifetime, r.Amended = ofProfile, true
	}
}
