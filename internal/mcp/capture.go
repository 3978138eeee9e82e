package mcp

import (
	"bytes"
	"fmt"
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf8"
)

const (
	// streamSize is the most of each output stream that one result shows.
	streamSize   = 16 << 10
	progressSize = 200
)

// A capture keeps the first and the last bytes of an output stream.
type capture struct {
	name string
	// start and end are offsets in the stream: of the first byte taken, and past the last.
	start, end int64
	// The end of a run says more than its start. A page, which is read in order, has no tail.
	headSize, tailSize int
	head, tail         []byte
	lastLine           *atomic.Pointer[string]
}

func (c *call) ends(name string) *capture {
	return &capture{name: name, headSize: streamSize / 4, tailSize: streamSize * 3 / 4, lastLine: &c.lastLine}
}

func (c *call) page(name string, offset int64) *capture {
	return &capture{name: name, start: offset, end: offset, headSize: streamSize, lastLine: &c.lastLine}
}

func (c *capture) Write(p []byte) (int, error) {
	c.end += int64(len(p))
	n := min(len(p), c.headSize-len(c.head))
	c.head = append(c.head, p[:n]...)
	c.tail = last(append(c.tail, last(p[n:], c.tailSize)...), c.tailSize)

	recent := bytes.TrimSpace(last(p, progressSize))
	if line := recent[bytes.LastIndexAny(recent, "\r\n")+1:]; len(line) > 0 {
		c.lastLine.Store(new(strings.Map(blankControl, string(line))))
	}
	return len(p), nil
}

func blankControl(r rune) rune {
	if unicode.IsGraphic(r) {
		return r
	}
	return ' '
}

func (c *capture) overflowed() bool { return c.end-c.start > int64(len(c.head)+len(c.tail)) }

// text returns what was kept, with a line in place of what was not, and the offset to go on from.
func (c *capture) text(id string) (text string, next int64) {
	if !c.overflowed() {
		return asText(append(c.head, c.tail...)), c.end
	}
	head, tail := wholeRunes(c.head), c.tail
	for skipped := 1; skipped < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); skipped++ {
		tail = tail[1:]
	}
	gap := c.start + int64(len(head))
	text = fmt.Sprintf("%s\n[%d bytes left out; to read them call output with id %q and %s_offset %d]\n%s",
		asText(head), c.end-gap-int64(len(tail)), id, c.name, gap, asText(tail))
	if c.tailSize == 0 {
		return text, gap
	}
	return text, c.end
}

func last(b []byte, n int) []byte { return b[max(len(b)-n, 0):] }

// wholeRunes drops a character that the end of b cuts in two.
func wholeRunes(b []byte) []byte {
	for i := len(b) - 1; i >= 0 && i > len(b)-utf8.UTFMax; i-- {
		if utf8.RuneStart(b[i]) && !utf8.FullRune(b[i:]) {
			return b[:i]
		}
	}
	return b
}

func asText(b []byte) string { return strings.ToValidUTF8(string(b), string(utf8.RuneError)) }
