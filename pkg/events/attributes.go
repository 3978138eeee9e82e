package events

import (
	"errors"
	"fmt"
	"mime"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
)

// ContentType is the media type of a structured event.
const ContentType = "application/cloudevents+json"

// The extension attributes that Lullwake reads or writes.
const (
	attrProfile           = "profile"
	attrExpiryTime        = "expirytime"
	attrCorrelationID     = "correlationid"
	attrTraceParent       = "traceparent"
	attrTraceState        = "tracestate"
	attrCausationID       = "causationid"
	attrCausationSource   = "causationsource"
	attrCausationDigest   = "causationdigest"
	attrCausationSequence = "causationsequence"
)

var causeAttributes = [...]string{attrCausationID, attrCausationSource, attrCausationDigest, attrCausationSequence}

// maxMembers is the most names in a valid envelope, with data and data_base64. Reading stops there.
const maxMembers = MaxAttributes + len(causeAttributes) + 2

var errTooManyAttributes = fmt.Errorf("the event has more than the limit of %d attributes", MaxAttributes)

// attribute is a context attribute. Its value is a string, a bool, an int32, or nil if it was
// none of those.
type attribute struct {
	name  string
	value any
}

// newEvent checks attributes and makes an event of them, without data. It fills the context
// itself, since sdk-go's setters trim and re-encode, and an answer must repeat its cause exactly.
func newEvent(attributes []attribute) (event.Event, error) {
	counted := 0
	for _, a := range attributes {
		if !slices.Contains(causeAttributes[:], a.name) {
			counted++
		}
	}
	if counted > MaxAttributes {
		return event.Event{}, errTooManyAttributes
	}
	if err := checkRequired(attributes); err != nil {
		return event.Event{}, err
	}
	context := &event.EventContextV1{}
	for _, a := range attributes {
		if err := setAttribute(context, a); err != nil {
			return event.Event{}, fmt.Errorf("attribute %s %w", quote(a.name), err)
		}
	}
	return event.Event{Context: context}, nil
}

func checkRequired(attributes []attribute) error {
	for _, required := range []string{"specversion", "id", "source", "type"} {
		found, hint := false, ""
		for _, a := range attributes {
			if a.name == required {
				found = true
			} else if strings.EqualFold(a.name, required) {
				hint = ": names are lower-case, so " + quote(a.name) + " does not count"
			}
		}
		if !found {
			return fmt.Errorf("attribute %q is missing%s", required, hint)
		}
	}
	return nil
}

func setAttribute(c *event.EventContextV1, a attribute) error {
	switch {
	case len(a.name) > MaxAttributeSize:
		return fmt.Errorf("has a name over the limit of %d bytes", MaxAttributeSize)
	case !madeOf(a.name, lowerCase+digits):
		return errors.New("must have a name of lower-case letters and digits")
	case a.name == "data":
		return errors.New("has a reserved name")
	}
	text, isText := a.value.(string)
	if err := checkAttributeText(text); err != nil {
		return err
	}
	set, isCore := coreAttributes[a.name]
	switch {
	case !isCore && a.value == nil:
		return errors.New("must be a string, a boolean or a 32-bit integer")
	case !isCore:
		if c.Extensions == nil {
			c.Extensions = map[string]any{}
		}
		c.Extensions[a.name] = a.value
		return nil
	case !isText:
		return errors.New("must be a string")
	case strings.TrimSpace(text) == "":
		return errors.New("must not be empty")
	}
	return set(c, text)
}

func checkAttributeText(s string) error {
	switch {
	case len(s) > MaxAttributeSize:
		return fmt.Errorf("is over the limit of %d bytes", MaxAttributeSize)
	case !utf8.ValidString(s):
		return errors.New("is not valid UTF-8")
	case strings.ContainsFunc(s, unicode.IsControl):
		return errors.New("must not hold control characters")
	}
	return nil
}

var coreAttributes = map[string]func(*event.EventContextV1, string) error{
	"specversion": func(_ *event.EventContextV1, s string) error {
		if s != event.CloudEventsVersionV1 {
			return fmt.Errorf(`must be "1.0", not %s`, quote(s))
		}
		return nil
	},
	"id":      func(c *event.EventContextV1, s string) error { c.ID = s; return nil },
	"type":    func(c *event.EventContextV1, s string) error { c.Type = s; return nil },
	"subject": func(c *event.EventContextV1, s string) error { c.Subject = &s; return nil },
	"source": func(c *event.EventContextV1, s string) error {
		u, err := url.Parse(s)
		if err != nil {
			return fmt.Errorf("must be a URI reference, not %s", quote(s))
		}
		c.Source = types.URIRef{URL: verbatim(u, s)}
		return nil
	},
	"dataschema": func(c *event.EventContextV1, s string) error {
		u, err := url.Parse(s)
		if err != nil || !u.IsAbs() {
			return fmt.Errorf("must be an absolute URI, not %s", quote(s))
		}
		c.DataSchema = &types.URI{URL: verbatim(u, s)}
		return nil
	},
	"datacontenttype": func(c *event.EventContextV1, s string) error {
		if media, _, err := mime.ParseMediaType(s); err != nil || !strings.Contains(media, "/") {
			return fmt.Errorf("must be a media type such as application/json, not %s", quote(s))
		}
		c.DataContentType = &s
		return nil
	},
	"time": func(c *event.EventContextV1, s string) error {
		t, err := parseTime(s)
		c.Time = &types.Timestamp{Time: t}
		return err
	},
}

// verbatim returns a URL that prints as s, which was parsed as u.
func verbatim(u *url.URL, s string) url.URL {
	switch {
	case u.String() == s:
		return *u
	case u.IsAbs():
		return url.URL{Scheme: s[:len(u.Scheme)], Opaque: s[len(u.Scheme)+1:]}
	}
	return url.URL{Opaque: s}
}

func parseTime(s string) (time.Time, error) {
	// RFC 3339 allows a lower-case t and z, and a leap second. Go does not.
	clean, leap := strings.ToUpper(s), time.Duration(0)
	if seconds := len("2006-01-02T15:04"); len(clean) > seconds && strings.HasPrefix(clean[seconds:], ":60") {
		clean, leap = clean[:seconds]+":59"+clean[seconds+len(":60"):], time.Second
	}
	t, err := time.Parse(time.RFC3339, clean)
	if t = t.Add(leap).UTC(); err != nil || t.Year() < 0 || t.Year() > 9999 {
		return time.Time{}, fmt.Errorf("must be an RFC 3339 time such as 2030-01-02T15:04:05Z, not %s", quote(s))
	}
	return t, nil
}

// extension returns an extension attribute as the string that binary mode would carry.
func extension(e event.Event, name string) (string, bool) {
	var v any
	if c, ok := e.Context.(*event.EventContextV1); ok {
		v = c.Extensions[name] // The accessor copies the whole map.
	}
	if v == nil {
		return "", false
	}
	s, err := types.Format(v)
	return s, err == nil
}

// mediaType drops a content type's parameters and case.
func mediaType(contentType string) string {
	media, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(media))
}

// mayBeJSON reports whether data of this content type is read as JSON. No type at all counts.
func mayBeJSON(contentType string) bool {
	media := mediaType(contentType)
	return contentType == "" || strings.HasSuffix(media, "/json") || strings.HasSuffix(media, "+json")
}

func isOwnType(eventType string) bool { return strings.HasPrefix(eventType, TypePrefix) }
