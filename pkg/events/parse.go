package events

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
)

// Parse reads an event from [Decode] as a message to a session. Cause is always filled, but for
// its Sequence, so that a refusal can be answered. A request that names an event gets its default Source.
func Parse(e event.Event) Input {
	in := Input{Event: e, Cause: flowOf(e)}
	in.Cause.ID, in.Cause.Source = e.ID(), e.Source()
	data, dataErr := jsonData(e)
	if dataErr == nil {
		in.Cause.Digest = digestOfJSON(e.Type(), data)
	} else {
		in.Cause.Digest = digestOfBytes(e.Type(), e.Data())
	}
	err := in.readExtensions()
	if err == nil && isOwnType(e.Type()) {
		err = in.readRequest(data, dataErr)
	}
	if err != nil {
		in.Refusal = refusal(e.Type(), err)
	}
	return in
}

// jsonData returns an event's data as JSON. No data, or null, is the empty object.
func jsonData(e event.Event) (value, error) {
	isJSON := mayBeJSON(e.DataContentType())
	if len(e.Data()) == 0 || isJSON && len(trimJSON(e.Data())) == 0 {
		return value("{}"), nil
	}
	if !isJSON {
		return nil, fmt.Errorf("must be JSON, but its content type is %s: set it to application/json or leave it out", quote(e.DataContentType()))
	}
	v, err := readJSON(e.Data(), MaxDepth)
	if err == nil && v.kind() == jsonNull {
		return value("{}"), nil
	}
	return v, err
}

func (in *Input) readExtensions() error {
	if profile, _ := extension(in.Event, attrProfile); profile != "" {
		if err := checkName("the profile attribute", profile); err != nil {
			return err
		}
		in.Profile = profile
	}
	_, in.Confined = extension(in.Event, AttrConfined)
	if names, ok := extension(in.Event, AttrScopes); ok && in.Event.Type() == TypeCancel {
		scopes, err := ParseScopes(strings.Fields(names)...)
		if err != nil {
			return fmt.Errorf("the scopes attribute: %w", err)
		}
		in.Lacks = AllScopes &^ scopes
	}
	if opened, ok := extension(in.Event, AttrOpenedAt); ok {
		t, err := parseTime(opened)
		if err != nil || t.IsZero() {
			return fmt.Errorf("the %s attribute must be the openedAt of the session's status, not %s", AttrOpenedAt, quote(opened))
		}
		in.OpenedAt = t
	}
	if expiry, ok := extension(in.Event, attrExpiryTime); ok {
		t, err := parseTime(expiry)
		if err != nil {
			return fmt.Errorf("the expirytime attribute %w", err)
		}
		if t.IsZero() {
			t = t.Add(time.Nanosecond) // Long past, which zero would turn into never.
		}
		in.Expires = t
	}
	return in.readPassive()
}

func (in *Input) readRequest(data value, dataErr error) (err error) {
	traits, known := typeTable[in.Event.Type()]
	switch {
	case !known:
		return unknownType(in.Event.Type())
	case in.Event.Type() == TypePrompt:
		in.Request, err = readPrompt(in.Event, dataErr)
		return err
	case dataErr != nil:
		return fmt.Errorf("data %w", dataErr)
	case data.kind() == jsonString && strings.HasPrefix(data.text(), "{"):
		return errors.New("data must be an object, not a string: send the object itself, without encoding it twice")
	case data.kind() != jsonObject:
		return fmt.Errorf("data %w", data.expect(jsonObject))
	}
	request := traits.Blank()
	if err := bindStruct(reflect.ValueOf(request).Elem(), data, ""); err != nil {
		return err
	}
	if err := request.validate(); err != nil {
		return err
	}
	switch r := request.(type) {
	case *SessionOpen:
		if r.Profile != "" {
			if in.Profile != "" && in.Profile != r.Profile {
				return fmt.Errorf("profile is %s but the profile attribute is %s: name only one", quote(r.Profile), quote(in.Profile))
			}
			in.Profile = r.Profile
		}
	case *SessionWake:
		if in.Carried, err = r.carried(in.Cause.Source, in.Cause.ID); err != nil {
			return err
		}
	case naming:
		source, id := r.target()
		if *source == "" {
			*source = in.Cause.Source
		}
		if *id == in.Cause.ID && *source == in.Cause.Source {
			return fmt.Errorf("the event names itself: give the %s an id of its own", shortType(request.Type()))
		}
	}
	in.Request = request
	return nil
}

func unknownType(eventType string) error {
	switch eventType {
	case TypeTurnDone:
		return fmt.Errorf("the type %s is for the agent to send, to $K_SINK in its sandbox", quote(eventType))
	case TypeState, TypeOutput, TypeResult, TypeFileChange, TypeEgressDenied:
		return fmt.Errorf("a session emits the type %s and does not take it", quote(eventType))
	}
	known := Types()
	for i := range known {
		known[i] = shortType(known[i])
	}
	return fmt.Errorf("unknown type %s: the nearest is %q", quote(eventType), TypePrefix+nearest(shortType(eventType), known))
}

// MeantType returns the request type that a foreign type is a slip for, such as by leaving out
// or misspelling [TypePrefix]. It is empty for any other.
func MeantType(eventType string) string {
	if isOwnType(eventType) {
		return ""
	}
	eventType = strings.ToLower(strings.TrimSpace(eventType))
	for known := range typeTable {
		prefix, ok := strings.CutSuffix(eventType, shortType(known))
		if ok && (prefix == "" || strings.HasSuffix(strings.TrimRight(prefix, ".:/_-"), "lullwake") || editDistance(prefix, TypePrefix) <= 2) {
			return known
		}
	}
	return ""
}

func shortType(eventType string) string { return strings.TrimPrefix(eventType, TypePrefix) }

// limitError is a fault of size alone.
type limitError string

func (e limitError) Error() string { return string(e) }

func overLimit(format string, args ...any) error { return limitError(fmt.Sprintf(format, args...)) }

func refusal(eventType string, err error) *Refusal {
	r := &Refusal{Reason: ReasonInvalidEvent, Message: err.Error()}
	if errors.As(err, new(limitError)) || errors.Is(err, errTooDeep) {
		r.Reason = ReasonTooLarge
	}
	if _, known := typeTable[eventType]; known {
		r.Message = shortType(eventType) + ": " + r.Message
	}
	return r
}
