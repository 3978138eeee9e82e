package task

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

// An alarm waits in the record, under a timer of the workflow or of Serve. When it is due, the
// session sends itself a session.wake, which takes its turn like any other. That event's id is
// fixed, so sending it again after a crash does nothing.

const (
	// alarmRetry puts off an alarm that finds the session's queue full.
	alarmRetry = 10 * time.Second
	// alarmRoom is what a ledger entry or a stored message may need beside an alarm's event.
	alarmRoom = 32 << 10
	// alarmPrefix and the key of the event that set an alarm make the id of the one that it sends.
	alarmPrefix = "alarm-"
)

func alarmOf(t *turn, request *events.SessionWake) events.Alarm {
	at := request.At
	if request.After != nil {
		at = t.storedAt.Add(time.Duration(*request.After))
	}
	return events.Alarm{Source: t.Cause.Source, ID: t.Cause.ID, Name: request.Name, At: at.UTC()}
}

func alarmKey(a events.Alarm) string { return record.WorkKey(a.Source, a.ID) }

// otherAlarms returns those that a new alarm does not replace.
func otherAlarms(alarms []events.Alarm, next events.Alarm) []events.Alarm {
	return slices.DeleteFunc(slices.Clone(alarms), func(a events.Alarm) bool {
		return a.Name != "" && a.Name == next.Name || a.Source == next.Source && a.ID == next.ID
	})
}

func (h *hold) schedule(next events.Alarm) {
	alarms := append(otherAlarms(h.record.Alarms, next), next)
	slices.SortStableFunc(alarms, func(a, b events.Alarm) int { return a.At.Compare(b.At) })
	h.record.Alarms = alarms
}

func (r *reader) setAlarm(ctx context.Context, t *turn, request *events.SessionWake) error {
	wake, err := r.wakeFor(t)
	if err != nil {
		return r.reject(ctx, t, events.ReasonInvalidEvent, err.Error())
	}
	if refusal := tooLarge("the alarm's event", int64(len(wake)), r.NATS.MaxPayload()-alarmRoom); refusal != nil {
		return r.reject(ctx, t, refusal.Reason, refusal.Message)
	}
	r.begin(t)
	t.entry.Alarm = wake
	if err := r.Store.SaveEntry(ctx, r.address, t.entry); err != nil {
		return err
	}
	r.schedule(alarmOf(t, request))
	if err := r.save(ctx); err != nil {
		return err
	}
	return r.conclude(ctx, t, events.Result{Outcome: events.OutcomeOK})
}

// wakeFor encodes the event that an alarm is to send.
func (r *reader) wakeFor(t *turn) (encoded []byte, err error) {
	var request events.SessionWake
	if t.Carried != nil {
		if request.Event, err = events.Encode(*t.Carried); err != nil {
			return nil, err
		}
	}
	e, err := events.New(r.address.Source(), alarmPrefix+t.key, &request)
	if err != nil {
		return nil, err
	}
	flow := t.Cause
	flow.CorrelationID = cmp.Or(flow.CorrelationID, flow.ID)
	joinFlow(&e, flow)
	return events.Encode(e)
}

// isAlarmGoingOff reports whether an event is the one that an alarm was accepted to send.
func (r *reader) isAlarmGoingOff(ctx context.Context, t *turn) (bool, error) {
	key, named := strings.CutPrefix(t.Cause.ID, alarmPrefix)
	if _, err := hex.DecodeString(key); err != nil || !named || key == "" || t.Cause.Source != r.address.Source() {
		return false, nil
	}
	set, err := r.Store.Entry(ctx, r.address, key)
	return set.Alarm != nil, err
}

// cancelAlarm reports whether the event with a key had an alarm pending.
func (h *hold) cancelAlarm(ctx context.Context, key string) (bool, error) {
	i := slices.IndexFunc(h.record.Alarms, func(a events.Alarm) bool { return alarmKey(a) == key })
	if i < 0 {
		return false, nil
	}
	h.record.Alarms = slices.Delete(h.record.Alarms, i, i+1)
	return true, h.save(ctx)
}

// alarmAt is when the next alarm is due, or zero.
func (h *hold) alarmAt() time.Time {
	if len(h.record.Alarms) == 0 || h.closing() {
		return time.Time{}
	}
	return h.record.Alarms[0].At
}

func (h *hold) sendAlarms(ctx context.Context) error {
	for at := h.alarmAt(); !at.IsZero(); at = h.alarmAt() {
		now := h.now()
		if at.After(now) {
			return nil
		}
		due := h.record.Alarms[0]
		switch err := h.sendAlarm(ctx, due); {
		case store.Refused(err):
			due.At = now.UTC().Add(alarmRetry)
			h.schedule(due)
		case err != nil:
			return err
		default:
			h.record.Alarms = h.record.Alarms[1:]
		}
		if err := h.save(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (h *hold) sendAlarm(ctx context.Context, due events.Alarm) error {
	entry, err := h.Store.Entry(ctx, h.address, alarmKey(due))
	if err != nil {
		return err
	}
	e, err := events.Decode(nil, entry.Alarm)
	if err != nil {
		zerolog.Ctx(ctx).Error().Err(err).Str("id", due.ID).Msg("dropped an alarm whose ledger entry is gone")
		return nil
	}
	input, err := h.Store.Log(ctx, false)
	if err != nil {
		return err
	}
	return input.Append(ctx, h.address, e)
}
