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
	maxEnvBytes         = 128 << 10
	maxLabelsBytes      = 16 << 10
	maxAnnotationsBytes = 64 << 10
	maxAlarms           = 64
	maxStops            = 64
	maxPurges           = 16
)

// judgeRequest applies the rules that are particular to a type.
func (in *Inbox) judgeRequest(c *candidate, profile catalog.Profile) *events.Refusal {
	if refusal := in.judgeSnapshot(c, profile); refusal != nil {
		return refusal
	}
	rec := in.prospect(profile)
	switch request := c.Request.(type) {
	case *events.Exec:
		if object := request.StdinObject; object != nil && object.Size > profile.MaxFileSize {
			return tooLarge("the input", object.Size, profile.MaxFileSize)
		}
		return tooLong("timeout", request.Timeout, profile.Limits.CommandTimeout)
	case *events.CodeRun:
		return tooLong("timeout", request.Timeout, profile.Limits.CommandTimeout)
	case *events.ProcessInput:
		if request.Object != nil {
			return tooLarge("the input", request.Object.Size, profile.MaxFileSize)
		}
	case *events.FileWrite:
		if request.Object != nil {
			return tooLarge("the file", request.Object.Size, profile.MaxFileSize)
		}
		return tooLarge("the file", int64(len(request.Bytes())), profile.MaxFileSize)
	case *events.SessionWake:
		if request.Timed() {
			return in.judgeAlarm(rec, alarmOf(c.Item, c.Input))
		}
	case *events.SessionSuspend, *events.SessionClose:
		if rec.Ephemeral && !c.closes() {
			return refuse(events.ReasonConflict, "the session's workspace is ephemeral and would not survive a suspend; close it instead")
		}
		if len(rec.Stops) >= maxStops && (!c.closes() || rec.Closing()) {
			return refuse(events.ReasonTooLarge, "the session has %d suspends and closes under way, which is the limit", maxStops)
		}
	case *events.SessionPurge:
		if len(rec.Purges) >= maxPurges {
			return refuse(events.ReasonTooLarge, "the session has %d purges under way, which is the limit", maxPurges)
		}
	case *events.SessionOpen:
		if from := origin(c); from != nil && !rec.Open {
			rec.Env = from.Env
		}
		return in.judgeOpen(rec, request, profile)
	}
	return nil
}

// prospect returns a copy of the record, in which a closed session has the life that it would begin now.
func (in *Inbox) prospect(profile catalog.Profile) record.Record {
	rec := *in.record.Record
	if !rec.Open {
		rec.Life = newLife(profile, in.record.Clock(in.now))
	}
	return rec
}

func (in *Inbox) judgeOpen(before record.Record, request *events.SessionOpen, profile catalog.Profile) *events.Refusal {
	if before.Open && !in.claimMayChange() && in.changesClaim(request) {
		return refuse(events.ReasonConflict, "the session's sandbox has other volumes or containerEnv; close it to change that")
	}
	after := before
	configure(&after.Life, in.now, request)
	if len(request.ContainerEnv) > 0 {
		after.ContainerEnv = request.ContainerEnv
	}
	return cmp.Or(
		tooLong("idleTimeout", request.IdleTimeout, profile.Limits.IdleTimeout),
		dozesTooLong(request.DozeFor, profile.Limits.DozeFor),
		tooLong("maxLifetime", request.MaxLifetime, profile.Limits.MaxLifetime),
		tooLong("maxAsleep", request.MaxAsleep, profile.Limits.MaxAsleep),
		tooRoomy(request.Volumes, profile.Limits.VolumeSize),
		judgeResources(request.Resources, profile),
		tooLarge("the session's env", textSize(after.Env), maxEnvBytes),
		tooLarge("the session's labels", textSize(after.Labels), maxLabelsBytes),
		tooLarge("the session's annotations", textSize(after.Annotations), maxAnnotationsBytes),
		in.judgeTimers(after),
		in.judgeDeadline(after, request.Deadline),
		in.judgeRoom(before.Life, after.Life),
	)
}

// judgeTimers refuses new timers that would delete the workspace at once, or before an alarm.
func (in *Inbox) judgeTimers(after record.Record) *events.Refusal {
	const advice = "which would delete its workspace at once; ask for longer, or send " + events.TypeSessionClose
	newLifetime, newSleep := after.MaxLifetime != in.record.MaxLifetime, after.MaxAsleep != in.record.MaxAsleep
	switch {
	case !after.Open:
	case newLifetime && in.record.Reached(in.now, after.LifetimeEnd()):
		return refuse(events.ReasonConflict, "the session has been open for %s, longer than a maxLifetime of %s, %s",
			in.since(after.OpenedAt), events.Duration(after.MaxLifetime), advice)
	case newSleep && in.record.Reached(in.now, after.SleepEnd()):
		return refuse(events.ReasonConflict, "the session has slept for %s, longer than a maxAsleep of %s, %s",
			in.since(after.SleptSince()), events.Duration(after.MaxAsleep), advice)
	case len(after.Alarms) > 0 && (newLifetime || newSleep):
		last, end := after.Alarms[len(after.Alarms)-1], after.LastsUntil(in.record.Clock(in.now))
		if !end.IsZero() && last.At.After(end) {
			return refuse(events.ReasonConflict, "the session could then close at %s, before its alarm %.100q at %s; cancel that first",
				end.UTC().Format(time.RFC3339), last.ID, last.At.Format(time.RFC3339))
		}
	}
	return nil
}

func (in *Inbox) judgeAlarm(before record.Record, alarm events.Alarm) *events.Refusal {
	after := before.Life
	if after.Schedule(alarm); len(after.Alarms) > maxAlarms {
		return refuse(events.ReasonTooLarge, "the session has %d alarms, which is the limit; cancel one, or replace it by its name", maxAlarms)
	}
	return cmp.Or(in.tooLate(before, alarm), in.judgeRoom(before.Life, after))
}

// tooLate refuses an alarm that the session may not live to hear.
func (in *Inbox) tooLate(rec record.Record, alarm events.Alarm) *events.Refusal {
	rec.Alarms = rec.OtherAlarms(alarm)
	end := rec.LastsUntil(in.record.Clock(in.now))
	if end.IsZero() || !alarm.At.After(end) {
		return nil
	}
	fate := "may close at %s by its maxAsleep"
	if end.Equal(rec.LifetimeEnd()) {
		fate = "closes at %s by its maxLifetime"
	}
	return refuse(events.ReasonConflict, "the session "+fate+", before the alarm at %s", end.UTC().Format(time.RFC3339), alarm.At.Format(time.RFC3339))
}

// judgeRoom keeps the record, and the status that is made of it, inside a NATS message. The
// limits above count bytes, and JSON takes up to six for one.
func (in *Inbox) judgeRoom(before, after record.Life) *events.Refusal {
	shown := func(life record.Life) int64 {
		return encodedSize(life.Labels) + encodedSize(life.Annotations) + encodedSize(life.Alarms)
	}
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

func dozesTooLong(asked *events.Duration, limit time.Duration) *events.Refusal {
	if asked == nil || limit == 0 || time.Duration(*asked) <= limit {
		return nil
	}
	return refuse(events.ReasonDenied, "dozeFor is %s, and the profile allows at most %s", asked, events.Duration(limit))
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

func (in *Inbox) since(t time.Time) events.Duration {
	return events.Duration(in.now.Sub(t).Round(time.Millisecond))
}
