package events

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/cloudevents/sdk-go/v2/event"
)

const headerPrefix = "ce-"

// Decode reads a NATS message as a CloudEvent, in structured or binary mode. The error is one
// short line of ASCII that says what is wrong with the envelope. The event shares no memory
// with body.
func Decode(header map[string][]string, body []byte) (event.Event, error) {
	contentType, err := headerValue(header, "content-type")
	if err != nil {
		return event.Event{}, err
	}
	switch media := mediaType(contentType); {
	case media == ContentType, media == "application/cloudevents":
		return decodeStructured(body)
	case strings.HasPrefix(media, "application/cloudevents"):
		return event.Event{}, fmt.Errorf("content type %s is not supported: send one event as %s", quote(media), ContentType)
	}
	version, err := headerValue(header, headerPrefix+"specversion")
	if err != nil {
		return event.Event{}, err
	}
	if version != "" {
		return decodeBinary(header, contentType, body)
	}
	e, err := decodeStructured(body)
	if err != nil {
		if id, _ := headerValue(header, headerPrefix+"id"); id != "" {
			err = fmt.Errorf("header ce-specversion is missing, and as a structured event: %w", err)
		}
	}
	return e, err
}

// headerValue finds a header in any case. It may be repeated, but not with another value.
func headerValue(header map[string][]string, name string) (string, error) {
	found := ""
	for key, values := range header {
		if !strings.EqualFold(key, name) {
			continue
		}
		for _, v := range values {
			if v = strings.Trim(v, jsonSpace); found != "" && v != "" && v != found {
				return "", fmt.Errorf("header %s is given twice with different values", quote(name))
			} else if v != "" {
				found = v
			}
		}
	}
	return found, nil
}

func decodeBinary(header map[string][]string, contentType string, body []byte) (event.Event, error) {
	var names []string
	for key := range header {
		if key = strings.ToLower(key); strings.HasPrefix(key, headerPrefix) && !slices.Contains(names, key) {
			if names = append(names, key); len(names) > maxMembers {
				return event.Event{}, errTooManyAttributes
			}
		}
	}
	slices.Sort(names) // Of several faults, always name the same one.
	attributes := make([]attribute, 0, len(names)+1)
	for _, name := range names {
		v, err := headerValue(header, name)
		if err != nil {
			return event.Event{}, err
		}
		attributes = append(attributes, attribute{name[len(headerPrefix):], unescapeHeader(v)})
	}
	if contentType != "" && !slices.Contains(names, headerPrefix+"datacontenttype") {
		attributes = append(attributes, attribute{"datacontenttype", contentType})
	}
	e, err := newEvent(attributes)
	if err != nil {
		return event.Event{}, err
	}
	return withBytes(e, bytes.Clone(body), false)
}

// unescapeHeader undoes double quotes, then one round of percent-encoding. The SDKs send values
// unencoded, so one that is not valid percent-encoding, such as "100%", stands for itself.
func unescapeHeader(s string) string {
	if len(s) >= 2 && s[0] == '"' && s[len(s)-1] == '"' {
		var b strings.Builder
		for i := 1; i < len(s)-1; i++ {
			if s[i] == '\\' && i < len(s)-2 {
				i++
			}
			b.WriteByte(s[i])
		}
		s = b.String()
	}
	if decoded, err := url.PathUnescape(s); err == nil {
		return decoded
	}
	return s
}

func decodeStructured(body []byte) (event.Event, error) {
	attributes, data, encoded, err := splitEnvelope(body)
	if err != nil {
		return event.Event{}, err
	}
	e, err := newEvent(attributes)
	switch {
	case err != nil:
		return event.Event{}, err
	case encoded != nil && data != nil && data.kind() != jsonNull:
		return event.Event{}, errors.New("the event has both data and data_base64")
	case encoded != nil:
		decoded, err := decodeBase64(encoded)
		if err != nil {
			return event.Event{}, fmt.Errorf("data_base64 %w", err)
		}
		return withBytes(e, decoded, true)
	case data == nil:
	case data.kind() == jsonString && !mayBeJSON(e.DataContentType()):
		return withBytes(e, []byte(data.text()), false)
	case data.kind() != jsonNull || mayBeJSON(e.DataContentType()):
		e.DataEncoded = bytes.Clone(data)
	}
	return e, nil
}

// splitEnvelope takes a structured event apart. Of its members only data can be null.
func splitEnvelope(body []byte) (attributes []attribute, data, encoded value, err error) {
	if len(trimJSON(body)) == 0 {
		return nil, nil, nil, errors.New("the message is empty")
	}
	members := make([]value, 0, 32)
	envelope, err := walkJSON(body, MaxDepth+1, func(v value) {
		if len(members) < 2*(maxMembers+1) {
			members = append(members, v)
		}
	})
	if err == nil {
		err = envelope.expect(jsonObject)
	}
	if err != nil {
		return nil, nil, nil, fmt.Errorf("the message %w", err)
	}
	attributes = make([]attribute, 0, 8)
	seen := make([]string, 0, 16)
	for member := range slices.Chunk(members, 2) {
		name, v := member[0].text(), member[1]
		if slices.Contains(seen, name) {
			return nil, nil, nil, fmt.Errorf("%s is given twice", quote(name))
		}
		if seen = append(seen, name); len(seen) > maxMembers {
			return nil, nil, nil, errTooManyAttributes
		}
		switch {
		case name == "data":
			data = v
		case v.kind() == jsonNull:
		case name == "data_base64":
			encoded = v
		default:
			attributes = append(attributes, attribute{name, attributeValue(v)})
		}
	}
	return attributes, data, encoded, nil
}

// attributeValue returns nil for a value that no attribute can have.
func attributeValue(v value) any {
	switch v.kind() {
	case jsonString:
		return v.text()
	case jsonBoolean:
		return v[0] == 't'
	case jsonNumber:
		if n, ok := v.integer(32); ok {
			return int32(n)
		}
	}
	return nil
}

// withBytes gives an event data that came as bytes. If they are JSON, it is as if they had come
// in the data member.
func withBytes(e event.Event, data []byte, wasBase64 bool) (event.Event, error) {
	if len(data) == 0 {
		return e, nil
	}
	e.DataEncoded, e.DataBase64 = data, wasBase64
	contentType := e.DataContentType()
	if !mayBeJSON(contentType) || contentType == "" && !isOwnType(e.Type()) {
		return e, nil
	}
	switch v, err := readJSON(data, MaxDepth); {
	case errors.Is(err, errTooDeep):
		return event.Event{}, fmt.Errorf("data %w", err)
	case err == nil:
		e.DataEncoded, e.DataBase64 = v, false
	}
	return e, nil
}

func decodeBase64(v value) ([]byte, error) {
	if err := v.expect(jsonString); err != nil {
		return nil, err
	}
	b, err := base64.StdEncoding.DecodeString(v.text())
	if err != nil {
		return nil, fmt.Errorf("must be standard base64 with padding: %w", err)
	}
	return b, nil
}
