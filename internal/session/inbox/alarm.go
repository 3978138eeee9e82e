package inbox

import (
	"cmp"
	"encoding/hex"
	"strings"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// alarmRoom is what a ledger entry or a stored message may need beside an alarm's event.
	alarmRoom = 32 << 10
	// alarmPrefix and the key of the event that set an alarm make the id of the one that it sends.
	alarmPrefix = "alarm-"
)

// alarmOf describes an event that [isAlarm].
func alarmOf(it *Item, input *events.Input) events.Alarm {
	request := input.Request.(*events.SessionWake)
	at := request.At
	if request.After != nil {
		at = it.storedAt.Add(time.Duration(*request.After))
	}
	return events.Alarm{Source: input.Cause.Source, ID: input.Cause.ID, Name: request.Name, At: at.UTC()}
}

func (in *Inbox) setAlarm(c *candidate) {
	wake, err := in.wakeFor(c)
	if err != nil {
		in.reject(c, refuse(events.ReasonInvalidEvent, "%s", err))
		return
	}
	if refusal := tooLarge("the alarm's event", int64(len(wake)), in.config.MaxPayload-alarmRoom); refusal != nil {
		in.reject(c, refusal)
		return
	}
	in.begin(c)
	c.entry.Alarm = wake
	in.record.Do(saving(c.entry))
	in.record.Schedule(alarmOf(c.Item, c.Input))
	in.record.Save()
	in.complete(c, succeeded)
}

// wakeFor encodes the event that an alarm is to send.
func (in *Inbox) wakeFor(c *candidate) (encoded []byte, err error) {
	var request events.SessionWake
	if c.Carried != nil {
		if request.Event, err = events.Encode(*c.Carried); err != nil {
			return nil, err
		}
	}
	e, err := events.New(in.address.Source(), alarmPrefix+c.key, &request)
	if err != nil {
		return nil, err
	}
	flow := c.Cause
	flow.CorrelationID = cmp.Or(flow.CorrelationID, flow.ID)
	joinFlow(&e, flow)
	return events.Encode(e)
}

// alarmKey returns the key of the alarm that an event says it was sent by, or "".
func (in *Inbox) alarmKey(c *candidate) string {
	key, named := strings.CutPrefix(c.Cause.ID, alarmPrefix)
	if _, err := hex.DecodeString(key); err != nil || !named || c.Cause.Source != in.address.Source() {
		return ""
	}
	return key
}
