package inbox

import (
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// judgeTimers refuses a timer that would delete the workspace at once, and an alarm that the
// session may not live to hear.
func (in *Inbox) judgeTimers(c *candidate, profile catalog.Profile) *events.Refusal {
	rec, now := *in.record.Record, in.record.Clock(in.now)
	if !rec.Open {
		rec.Life = record.Life{OpenedAt: now, MaxLifetime: profile.MaxLifetime, MaxAsleep: profile.MaxAsleep}
	}
	switch request := c.Request.(type) {
	case *events.SessionOpen:
		const advice = "which would delete its workspace at once; ask for longer, or send " + events.TypeSessionClose
		switch setTimers(&rec.Life, request); {
		case !in.record.Open:
		case rec.MaxLifetime != in.record.MaxLifetime && in.record.Reached(in.now, rec.LifetimeEnd()):
			return refuse(events.ReasonConflict, "the session has been open for %s, longer than a maxLifetime of %s, %s", in.since(rec.OpenedAt), request.MaxLifetime, advice)
		case rec.MaxAsleep != in.record.MaxAsleep && in.record.Reached(in.now, rec.SleepEnd()):
			return refuse(events.ReasonConflict, "the session has slept for %s, longer than a maxAsleep of %s, %s", in.since(rec.ChangedAt), request.MaxAsleep, advice)
		case len(rec.Alarms) > 0 && (rec.MaxLifetime != in.record.MaxLifetime || rec.MaxAsleep != in.record.MaxAsleep):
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
		alarm := alarmOf(c, request)
		rec.Alarms = rec.OtherAlarms(alarm)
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

func (in *Inbox) since(t time.Time) events.Duration {
	return events.Duration(in.now.Sub(t).Round(time.Millisecond))
}
