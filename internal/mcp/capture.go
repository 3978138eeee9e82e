package mcp

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"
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
	// marks are those of the stretches that reach into the head or the tail, and the first that was left out.
	marks []mark
	call  *call
}

func (c *call) ends(name string) *capture {
	return &capture{name: name, headSize: streamSize / 4, tailSize: streamSize * 3 / 4, call: c}
}

func (c *call) page(name string, offset int64) *capture {
	return &capture{name: name, start: offset, end: offset, headSize: streamSize, call: c}
}

func (c *capture) Write(p []byte) (int, error) {
	if stretches := &c.call.stretches; stretches.stream != c.name {
		stretches.stream, stretches.count = c.name, stretches.count+1
		c.marks = append(c.marks, mark{stretches.count, c.end})
	}
	c.end += int64(len(p))
	n := min(len(p), c.headSize-len(c.head))
	c.head = append(c.head, p[:n]...)
	c.tail = last(append(c.tail, last(p[n:], c.tailSize)...), c.tailSize)
	if gap, tail := c.markAt(c.start+int64(len(c.head))), c.markAt(c.end-int64(len(c.tail))); tail > gap+1 {
		c.marks = slices.Delete(c.marks, gap+1, tail)
	}

	recent := bytes.TrimSpace(last(p, progressSize))
	if line := recent[bytes.LastIndexAny(recent, "\r\n")+1:]; len(line) > 0 {
		c.call.lastLine.Store(new(strings.Map(blankControl, string(line))))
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

// hasPageOf reports whether it has all that it would show of a stream of some size.
func (c *capture) hasPageOf(size int64) bool { return c.overflowed() || c.end >= size }

// markAt returns the index of the mark whose stretch holds an offset.
func (c *capture) markAt(offset int64) int {
	return sort.Search(len(c.marks), func(i int) bool { return c.marks[i].offset > offset }) - 1
}

// passages returns what was kept, with a line in place of what was not, and the offset to go on from.
func (c *capture) passages(id string) (kept []passage, next int64) {
	if !c.overflowed() {
		return c.split(append(c.head, c.tail...), c.start), c.end
	}
	head, tail := wholeRunes(c.head), c.tail
	for skipped := 1; skipped < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); skipped++ {
		tail = tail[1:]
	}
	gap, resumed := c.start+int64(len(head)), c.end-int64(len(tail))
	note := fmt.Sprintf("\n[%d bytes left out; to read them call output with id %q and %s_offset %d]\n", resumed-gap, id, c.name, gap)
	kept = slices.Concat(c.split(head, c.start), []passage{{c.marks[c.markAt(gap)].stretch, c.name, note}}, c.split(tail, resumed))
	if c.tailSize == 0 {
		return kept, gap
	}
	return kept, c.end
}

// split cuts the bytes from an offset on into their stretches, and no character in two.
func (c *capture) split(b []byte, offset int64) (passages []passage) {
	for len(b) > 0 {
		i, n := c.markAt(offset), len(b)
		if i+1 < len(c.marks) {
			n = int(min(int64(n), c.marks[i+1].offset-offset))
		}
		for n < len(b) && !utf8.RuneStart(b[n]) {
			n++
		}
		passages = append(passages, passage{c.marks[i].stretch, c.name, asText(b[:n])})
		b, offset = b[n:], offset+int64(n)
	}
	return passages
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

// stretches counts how often a command's output has gone from one stream to the other.
type stretches struct {
	stream string
	count  int
}

// A mark is the offset at which a stream began a stretch.
type mark struct {
	stretch int
	offset  int64
}

// A passage is text of one stream, from one stretch.
type passage struct {
	stretch      int
	stream, text string
}

func joined(passages []passage) string {
	var all strings.Builder
	for _, p := range passages {
		all.WriteString(p.text)
	}
	return all.String()
}

// interleave joins passages in the order in which they came, with a line wherever the stream
// changes. mixed says that this is not just standard output and then standard error.
func interleave(passages []passage) (text string, mixed bool) {
	slices.SortStableFunc(passages, func(a, b passage) int { return cmp.Compare(a.stretch, b.stretch) })
	var all strings.Builder
	stream := "stdout"
	for _, p := range passages {
		if p.stream != stream {
			if all.Len() > 0 && !strings.HasSuffix(all.String(), "\n") {
				all.WriteString("\n")
			}
			stream, mixed = p.stream, mixed || p.stream == "stdout"
			all.WriteString("[" + stream + "]\n")
		}
		all.WriteString(p.text)
	}
	return all.String(), mixed
}
