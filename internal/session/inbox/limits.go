package inbox

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// Limits on what events may add up to, since the record holds it all.
const (
	maxEnvBytes    = 128 << 10
	maxLabelsBytes = 16 << 10
	maxAlarms      = 64
	maxStops       = 64
)

func (in *Inbox) judgeLimits(c *candidate, profile catalog.Profile) *events.Refusal {
	var has record.Life
	if in.record.Open {
		has = in.record.Life
	}
	switch request := c.Request.(type) {
	case *events.Exec:
		if object := request.StdinObject; object != nil && object.Size > profile.MaxFileSize {
			return tooLarge("the input", object.Size, profile.MaxFileSize)
		}
		return tooLong("timeout", request.Timeout, profile.Limits.CommandTimeout)
	case *events.FileWrite:
		if request.Object != nil {
			return tooLarge("the file", request.Object.Size, profile.MaxFileSize)
		}
		return tooLarge("the file", int64(len(request.Bytes())), profile.MaxFileSize)
	case *events.SessionWake:
		if request.Timed() && len(has.OtherAlarms(alarmOf(c, request))) >= maxAlarms {
			return refuse(events.ReasonTooLarge, "the session has %d alarms, which is the limit; cancel one, or replace it by its name", maxAlarms)
		}
	case *events.SessionSuspend, *events.SessionClose:
		if len(has.Stops) >= maxStops && (!c.closes() || in.record.Closing()) {
			return refuse(events.ReasonTooLarge, "the session has %d suspends and closes under way, which is the limit", maxStops)
		}
	case *events.SessionOpen:
		return cmp.Or(
			tooLong("idleTimeout", request.IdleTimeout, profile.Limits.IdleTimeout),
			tooLong("maxLifetime", request.MaxLifetime, profile.Limits.MaxLifetime),
			tooLong("maxAsleep", request.MaxAsleep, profile.Limits.MaxAsleep),
			tooRoomy(request.Volumes, profile.Limits.VolumeSize),
			tooLarge("the session's env", textSize(Merged(has.Env, request.Env)), maxEnvBytes),
			tooLarge("the session's labels", textSize(Merged(has.Labels, request.Labels)), maxLabelsBytes),
		)
	}
	return nil
}

// judgeRoom keeps the record, and the status that is made of it, inside a NATS message. The
// limits above count bytes, and JSON takes up to six for one.
func (in *Inbox) judgeRoom(c *candidate) *events.Refusal {
	var before record.Life
	if in.record.Open {
		before = in.record.Life
	}
	after := before
	switch request := c.Request.(type) {
	case *events.SessionOpen:
		after.Env, after.Labels = Merged(before.Env, request.Env), Merged(before.Labels, request.Labels)
		if len(request.ContainerEnv) > 0 {
			after.ContainerEnv = request.ContainerEnv
		}
	case *events.SessionWake:
		if !request.Timed() {
			return nil
		}
		alarm := alarmOf(c, request)
		after.Alarms = append(before.OtherAlarms(alarm), alarm)
	default:
		return nil
	}
	shown := func(life record.Life) int64 { return encodedSize(life.Labels) + encodedSize(life.Alarms) }
	kept := func(life record.Life) int64 {
		return shown(life) + encodedSize(life.Env) + encodedSize(life.ContainerEnv)
	}
	// A session that is over the limit already may still do what does not add to that.
	return cmp.Or(
		tooLarge("as JSON, the session's labels and alarms", shown(after), max(shown(before), in.config.MaxPayload/4)),
		tooLarge("as JSON, the session's env, containerEnv, labels and alarms", kept(after), max(kept(before), in.config.MaxPayload/2)),
	)
}

func encodedSize(v any) int64 {
	data, _ := json.Marshal(v) // text and times always encode
	return int64(len(data) - len("null"))
}

func tooLarge(what string, size, limit int64) *events.Refusal {
	if size <= limit {
		return nil
	}
	return refuse(events.ReasonTooLarge, "%s would have %d bytes and the limit is %d", what, size, limit)
}

func tooLong(field string, asked *events.Duration, limit time.Duration) *events.Refusal {
	if asked == nil || !catalog.Exceeds(time.Duration(*asked), limit) {
		return nil
	}
	return refuse(events.ReasonDenied, "%s is %s, and the profile allows at most %s, and not 0", field, asked, events.Duration(limit))
}

func tooRoomy(volumes []events.Volume, limit int64) *events.Refusal {
	if limit == 0 {
		return nil
	}
	left := limit
	for _, volume := range volumes {
		// A size that is valid in an event and does not parse is too large to count.
		size, err := catalog.ParseSize(volume.Size)
		if left -= size; err != nil || left < 0 {
			return refuse(events.ReasonDenied, "the profile allows volumes of at most %d bytes in all", limit)
		}
	}
	return nil
}

// textSize counts each pair with the punctuation that JSON gives it.
func textSize(pairs map[string]string) (size int64) {
	for name, value := range pairs {
		size += int64(len(name) + len(value) + len(`"":"",`))
	}
	return size
}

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
