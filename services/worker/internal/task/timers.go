package task

import (
	"context"
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// The workflow holds the timers, and the record has the last word on what they mean.

// now allows for Temporal's clock being ahead of this one.
func (h *hold) now() time.Time {
	if now := time.Now(); now.After(h.task.PlannedAt) {
		return now
	}
	return h.task.PlannedAt
}

// reached reports whether a timer is set and has run out.
func (h *hold) reached(at time.Time) bool { return !at.IsZero() && !at.After(h.now()) }

// dueAt is when [doWhatIsDue] next has work, or zero.
func (h *hold) dueAt() time.Time {
	return record.Earliest(h.alarmAt(), h.record.SleepEnd(), h.amendAt())
}

// doWhatIsDue is the task for a session that is not reading its log.
func doWhatIsDue(ctx context.Context, h *hold) error {
	if err := h.claim(ctx, 0); err != nil {
		return err
	}
	if err := h.sendAlarms(ctx); err != nil {
		return err
	}
	if h.reached(h.amendAt()) {
		h.tryUpdate(ctx, providerTimeout)
		if err := h.save(ctx); err != nil {
			return err
		}
	}
	if h.reached(h.record.SleepEnd()) {
		// Only the log's reader can tell that no event is waiting to wake it.
		return h.Rouse(ctx, h.address)
	}
	return nil
}

// closesTooSoon reports whether the task is to close the session for a lifetime that has changed
// since the workflow last heard.
func (h *hold) closesTooSoon() bool {
	cause := h.task.Close
	if notice := h.task.Notice; notice != nil && notice.State == events.StateClosing {
		cause = &notice.Why
	}
	return cause != nil && cause.Reason == signals.ReasonLifetime && !h.closing() && !h.reached(h.record.LifetimeEnd())
}

// judgeTimers refuses a timer that would delete the workspace at once, and an alarm that the
// session may not live to hear.
func (r *reader) judgeTimers(t *turn, profile catalog.Profile) *events.Refusal {
	rec, now := *r.record, r.now()
	if !rec.Open {
		rec.Life = record.Life{OpenedAt: now, MaxLifetime: profile.MaxLifetime, MaxAsleep: profile.MaxAsleep}
	}
	switch request := t.Request.(type) {
	case *events.SessionOpen:
		const advice = "which would delete its workspace at once; ask for longer, or send " + events.TypeSessionClose
		switch setTimers(&rec.Life, request); {
		case !r.record.Open:
		case rec.MaxLifetime != r.record.MaxLifetime && r.reached(rec.LifetimeEnd()):
			return refuse(events.ReasonConflict, "the session has been open for %s, longer than a maxLifetime of %s, %s", since(rec.OpenedAt), request.MaxLifetime, advice)
		case rec.MaxAsleep != r.record.MaxAsleep && r.reached(rec.SleepEnd()):
			return refuse(events.ReasonConflict, "the session has slept for %s, longer than a maxAsleep of %s, %s", since(rec.ChangedAt), request.MaxAsleep, advice)
		case len(rec.Alarms) > 0 && (rec.MaxLifetime != r.record.MaxLifetime || rec.MaxAsleep != r.record.MaxAsleep):
			last, end := rec.Alarms[len(rec.Alarms)-1], rec.LastsUntil(now)
			if !end.IsZero() && last.At.After(end) {
				return refuse(events.ReasonConflict, "the session could then close at %s, before its alarm %.100q at %s; cancel that first",
					end.UTC().Format(time.RFC3339), last.ID, last.At.Format(time.RFC3339))
			}
		}
	case *events.SessionWake:
		if !request.Timed() {
			return nil
		}
		alarm := alarmOf(t, request)
		rec.Alarms = otherAlarms(rec.Alarms, alarm)
		if end := rec.LastsUntil(now); !end.IsZero() && alarm.At.After(end) {
			fate := "may close at %s by its maxAsleep"
			if end.Equal(rec.LifetimeEnd()) {
				fate = "closes at %s by its maxLifetime"
			}
			return refuse(events.ReasonConflict, "the session "+fate+", before the alarm at %s", end.UTC().Format(time.RFC3339), alarm.At.Format(time.RFC3339))
		}
	}
	return nil
}

func setTimers(life *record.Life, request *events.SessionOpen) {
	set := func(timer *time.Duration, given *events.Duration) {
		if given != nil {
			*timer = time.Duration(*given)
		}
	}
	set(&life.IdleTimeout, request.IdleTimeout)
	set(&life.MaxLifetime, request.MaxLifetime)
	set(&life.MaxAsleep, request.MaxAsleep)
}

func since(t time.Time) events.Duration {
	return events.Duration(time.Since(t).Round(time.Millisecond))
}
