package events

import (
	"bytes"
	"unicode/utf8"

	"github.com/lullwake/lullwake/internal/escape"
)

// isText reports whether b is UTF-8, and not so full of control characters that JSON, which
// takes six bytes for most, would more than double it. Colours and progress bars do not.
func isText(b []byte) bool {
	const escaping, negligible = len(`\u0000`) - 1, 512
	if !utf8.Valid(b) {
		return false
	}
	controls := escape.Controls(b)
	lines := bytes.Count(b, []byte("\n"))
	if controls == lines {
		return true
	}
	count := func(c byte) int { return bytes.Count(b, []byte{c}) }
	short := lines + count('\r') + count('\t')
	return (controls-short)*escaping+short+count('"')+count('\\') <= len(b)+negligible
}

// NewOutput holds a copy of b, as text if it is text and else as base64.
func NewOutput(s Stream, offset int64, b []byte) Output {
	if isText(b) {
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

// NewContent holds a copy of b, as text if it is text and else as base64.
func NewContent(b []byte) Content {
	if isText(b) {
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

// OverCap reports whether a command wrote more than its profile lets be stored. In a stored
// result from before Capped, Truncated says so alone.
func (r Result) OverCap() bool {
	truncated := r.Truncated != nil && *r.Truncated && r.Outcome != OutcomeLost
	return r.Capped || truncated && r.StdoutOmitted+r.StderrOmitted == 0
}
