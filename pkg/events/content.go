package events

import (
	"bytes"
	"unicode/utf8"
)

// NewOutput holds a copy of b, as text if it is UTF-8 and else as base64.
func NewOutput(s Stream, offset int64, b []byte) Output {
	if utf8.Valid(b) {
		return Output{Stream: s, Offset: offset, Text: string(b)}
	}
	return Output{Stream: s, Offset: offset, Base64: bytes.Clone(b)}
}

// Bytes returns what the command wrote.
func (o Output) Bytes() []byte {
	if len(o.Base64) > 0 {
		return o.Base64
	}
	return []byte(o.Text)
}

// NewContent holds a copy of b, as text if it is UTF-8 and else as base64.
func NewContent(b []byte) Content {
	if utf8.Valid(b) {
		return Content{Text: new(string(b))}
	}
	return Content{Base64: bytes.Clone(b)}
}

// Bytes returns inline content. It is nil if the content is in an Object.
func (c Content) Bytes() []byte {
	if c.Text != nil {
		return []byte(*c.Text)
	}
	return c.Base64
}
