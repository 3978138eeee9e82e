package events

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/internal/escape"
)

// This file reads the requests that carry something for an agent.

func (r *Prompt) validate() error {
	if r.Data == nil {
		return nil
	}
	_, err := readJSON(r.Data, MaxDepth)
	return named("data", err)
}

// readPrompt takes any data, unless it claims to be JSON and is not.
func readPrompt(e event.Event, dataErr error) (Request, error) {
	switch {
	case !mayBeJSON(e.DataContentType()):
		return &Prompt{}, nil
	case dataErr != nil:
		return nil, fmt.Errorf("data %w; give other data its content type, such as text/plain", dataErr)
	case len(trimJSON(e.Data())) == 0:
		return &Prompt{}, nil
	}
	return &Prompt{Data: trimJSON(e.Data())}, nil
}

// Timed reports whether the request sets an alarm.
func (r *SessionWake) Timed() bool { return r.After != nil || !r.At.IsZero() }

func (r *SessionWake) validate() error {
	switch {
	case r.After != nil && !r.At.IsZero():
		return errors.New("give after or at, not both")
	case r.Name != "" && !r.Timed():
		return errors.New("name is for an alarm: give after or at with it")
	case r.Resume && r.Timed():
		return errors.New("resume cannot be combined with after or at")
	case len(r.Name) > maxNameSize:
		return overLimit("name is over the limit of %d bytes", maxNameSize)
	case r.At.UTC().Year() > 9999 || r.At.UTC().Year() < 1:
		return errors.New("at must be within the years 1 to 9999")
	}
	_, eventErr := r.carried("source", "id")
	return cmp.Or(named("name", checkAttributeText(r.Name)), eventErr, checkDuration("after", r.After))
}

// carried decodes Event, giving it the wake's source and id unless it has its own.
func (r *SessionWake) carried(source, id string) (*event.Event, error) {
	if r.Event == nil {
		return nil, nil
	}
	given, err := readJSON(r.Event, MaxDepth)
	if err == nil {
		err = given.expect(jsonObject)
	}
	if err != nil {
		return nil, fmt.Errorf("event %w", err)
	}
	missing := []attribute{{"specversion", event.CloudEventsVersionV1}, {"source", source}, {"id", id}}
	whole := []byte{'{'}
	for name, v := range given.members() {
		if v.kind() != jsonNull {
			missing = slices.DeleteFunc(missing, func(a attribute) bool { return a.name == name.text() })
			whole = fmt.Appendf(whole, "%s:%s,", name, v)
		}
	}
	for _, a := range missing {
		whole = append(escape.AppendQuote(append(escape.AppendQuote(whole, a.name), ':'), a.value.(string)), ',')
	}
	whole[len(whole)-1] = '}'

	e, err := decodeStructured(whole)
	switch {
	case err != nil:
		return nil, fmt.Errorf(`event must be a CloudEvent such as {"type":%q,"data":"..."}: %w`, TypePrompt, err)
	case isOwnType(e.Type()) && e.Type() != TypePrompt:
		return nil, fmt.Errorf("event is for the agent, so its type must be %s or one of your own, not %s", TypePrompt, quote(e.Type()))
	}
	return &e, nil
}
