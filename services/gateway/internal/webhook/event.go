package webhook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	// envelopeRoom is for the attributes of a turn, and the headers of its message.
	envelopeRoom = 4 << 10
	maxOmitted   = 16
)

// Event returns the event that carries request for this delivery.
func (d *Delivery) Event(request events.Request) (event.Event, error) {
	e, err := events.New("/hooks/"+d.hook.Name, d.id, request)
	if err == nil {
		e.SetSubject(d.event)
		_, err = events.Encode(e)
	}
	if err != nil {
		return e, problem.New(http.StatusUnprocessableEntity, events.ReasonInvalidEvent, "the delivery makes no valid event: %v", err)
	}
	return e, nil
}

// Turn returns a prompt of at most size bytes, with the payload as its data. A prompt is a turn
// whatever the profile says of foreign types.
func (d *Delivery) Turn(profile string, size int64) (event.Event, error) {
	data, omitted, err := d.within(int(size - envelopeRoom))
	if err != nil {
		return event.Event{}, err
	}
	e, err := d.Event(&events.Prompt{Data: data})
	if err != nil {
		return e, err
	}
	if profile != "" {
		e.SetExtension("profile", profile)
	}
	if omitted != nil {
		e.SetExtension("omitted", strings.Join(omitted, ","))
	}
	return e, nil
}

// part is a string or a list in the payload.
type part struct {
	in   map[string]any
	key  string
	path string
	size int
}

// within leaves out the largest strings and lists until the payload fits, since a sender may never
// try again. It always picks the same ones, so a redelivery is still a duplicate.
func (d *Delivery) within(size int) (data []byte, omitted []string, err error) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, d.body); err != nil || compact.Len() <= size {
		return compact.Bytes(), nil, err
	}
	parts := partsOf(d.payload, "")
	slices.SortFunc(parts, func(a, b part) int { return cmp.Or(cmp.Compare(b.size, a.size), cmp.Compare(a.path, b.path)) })
	over := len(encode(d.payload)) - size
	for _, p := range parts[:min(len(parts), maxOmitted)] {
		if over <= 0 {
			break
		}
		delete(p.in, p.key)
		over -= p.size
		omitted = append(omitted, shortPath(p.path))
	}
	if over > 0 {
		return nil, nil, problem.New(http.StatusRequestEntityTooLarge, events.ReasonTooLarge,
			"the payload is over %d bytes even without its %d largest parts; raise the profile's maxEventSize", max(0, size), maxOmitted)
	}
	return encode(d.payload), omitted, nil
}

func partsOf(object map[string]any, prefix string) (parts []part) {
	for key, v := range object {
		switch v := v.(type) {
		case map[string]any:
			parts = append(parts, partsOf(v, prefix+key+".")...)
		case string, []any:
			parts = append(parts, part{object, key, prefix + key, len(encode(v))})
		}
	}
	return parts
}

// shortPath makes a path fit for an attribute that lists several.
func shortPath(path string) string {
	return strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' || r == ',' {
			return '?'
		}
		return r
	}, path[:min(len(path), events.MaxAttributeSize/maxOmitted-1)])
}

func encode(v any) []byte {
	b, _ := events.Marshal(v) // It was decoded from JSON.
	return b
}
