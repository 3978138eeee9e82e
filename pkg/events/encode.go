package events

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"

	"github.com/lullwake/lullwake/internal/escape"
)

// Encode writes an event as one line of structured JSON, to be sent as [ContentType]. It refuses
// an envelope that [Decode] would refuse.
func Encode(e event.Event) ([]byte, error) {
	attributes, err := attributesOf(e)
	if err != nil {
		return nil, err
	}
	if _, err := newEvent(attributes); err != nil {
		return nil, err
	}
	b := append(make([]byte, 0, 512+len(e.Data())), '{')
	for _, a := range attributes {
		b = append(escape.AppendQuote(b, a.name), ':')
		if s, ok := a.value.(string); ok {
			b = escape.AppendQuote(b, s)
		} else {
			b = fmt.Append(b, a.value)
		}
		b = append(b, ',')
	}
	if len(e.Data()) == 0 {
		b = b[:len(b)-1]
	} else if b, err = appendData(b, e); err != nil {
		return nil, err
	}
	return append(b, '}'), nil
}

func attributesOf(e event.Event) ([]attribute, error) {
	if e.Context == nil {
		return nil, errors.New("the event has no attributes")
	}
	if len(e.FieldErrors) > 0 {
		return nil, event.ValidationError(e.FieldErrors)
	}
	attributes := []attribute{{"specversion", e.SpecVersion()}, {"id", e.ID()}, {"source", e.Source()}, {"type", e.Type()}}
	attributes = appendIfSet(attributes, "subject", e.Subject())
	if t := e.Time(); !t.IsZero() {
		attributes = append(attributes, attribute{"time", t.UTC().Format(time.RFC3339Nano)})
	}
	attributes = appendIfSet(attributes, "datacontenttype", e.DataContentType())
	attributes = appendIfSet(attributes, "dataschema", e.DataSchema())
	extensions := e.Extensions()
	for _, name := range slices.Sorted(maps.Keys(extensions)) {
		if _, isCore := coreAttributes[name]; isCore {
			return nil, fmt.Errorf("extension %s has a reserved name", quote(name))
		}
		switch v := extensions[name].(type) {
		case string, bool, int32:
			attributes = append(attributes, attribute{name, v})
		default:
			s, err := types.Format(v)
			if err != nil {
				return nil, fmt.Errorf("attribute %s: %w", quote(name), err)
			}
			attributes = append(attributes, attribute{name, s})
		}
	}
	return attributes, nil
}

func appendIfSet(attributes []attribute, name, value string) []attribute {
	if value == "" {
		return attributes
	}
	return append(attributes, attribute{name, value})
}

// appendData writes JSON as itself, other text as a string, and all else as base64.
func appendData(b []byte, e event.Event) ([]byte, error) {
	data, contentType := e.Data(), e.DataContentType()
	if mayBeJSON(contentType) {
		v, err := readJSON(data, MaxDepth)
		if errors.Is(err, errTooDeep) && (contentType != "" || isOwnType(e.Type())) {
			return nil, fmt.Errorf("data %w", err)
		}
		if err == nil && !e.DataBase64 {
			return appendOneLine(append(b, `"data":`...), v)
		}
	} else if !e.DataBase64 && utf8.Valid(data) {
		return escape.AppendQuote(append(b, `"data":`...), string(data)), nil
	}
	b = base64.StdEncoding.AppendEncode(append(b, `"data_base64":"`...), data)
	return append(b, '"'), nil
}

func appendOneLine(b []byte, v value) ([]byte, error) {
	if bytes.IndexByte(v, '\n') < 0 && bytes.IndexByte(v, '\r') < 0 {
		return append(b, v...), nil
	}
	buffer := bytes.NewBuffer(b)
	err := json.Compact(buffer, v)
	return buffer.Bytes(), err
}
