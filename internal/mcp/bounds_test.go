package mcp

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func fill(t *rapid.T, c *capture, text string) {
	for rest := []byte(text); len(rest) > 0; {
		n := rapid.IntRange(1, len(rest)).Draw(t, "chunk")
		_, _ = c.Write(rest[:n])
		rest = rest[n:]
	}
}

func (c *capture) text(id string) (string, int64) {
	passages, next := c.passages(id)
	return joined(passages), next
}

func someText(t *rapid.T) string {
	return rapid.StringOfN(rapid.RuneFrom([]rune("a\né€😀")), 0, 100, -1).Draw(t, "text")
}

func TestPagesJoinUpToTheExactOutput(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, joined := someText(t), ""
		for offset := int64(0); offset < int64(len(text)); {
			c := new(call).page("stdout", offset)
			c.headSize = 10
			fill(t, c, text[offset:])
			var page string
			page, offset = c.text("id")
			page, _, _ = strings.Cut(page, "\n[")
			require.NotEmpty(t, page)
			require.LessOrEqual(t, len(page), 10)
			joined += page
		}
		require.Equal(t, text, joined)
	})
}

func TestLongOutputKeepsBothEndsAndCountsTheRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := someText(t)
		c := new(call).ends("stderr")
		c.headSize, c.tailSize = 5, 9
		fill(t, c, text)
		shown, next := c.text("id")
		require.EqualValues(t, len(text), next)
		if len(text) <= 14 {
			require.Equal(t, text, shown)
			return
		}
		head, rest, _ := strings.Cut(shown, "\n[")
		note, tail, _ := strings.Cut(rest, "]\n")
		require.True(t, strings.HasPrefix(text, head) && strings.HasSuffix(text, tail), shown)
		require.True(t, len(head) >= 2 && len(head) <= 5 && len(tail) >= 6 && len(tail) <= 9, shown)
		require.Regexp(t, fmt.Sprintf(`^%d bytes .* stderr_offset %d$`, len(text)-len(head)-len(tail), len(head)), note)
	})
}

func TestWhatIsShownOfTwoStreamsKeepsItsOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := new(call)
		streams := []*capture{c.ends("stdout"), c.ends("stderr")}
		for _, stream := range streams {
			stream.headSize, stream.tailSize = 8, 12
		}
		written := map[string][]string{}
		for i := range rapid.IntRange(0, 60).Draw(t, "lines") {
			stream, line := streams[rapid.IntRange(0, 1).Draw(t, "stream")], fmt.Sprintf("%03d", i)
			fill(t, stream, line+"\n")
			written[stream.name] = append(written[stream.name], line)
		}
		var want, got []string
		var passages []passage
		for _, stream := range streams {
			for i, line := range written[stream.name] {
				if i < 2 || i >= len(written[stream.name])-3 {
					want = append(want, line+" ["+stream.name+"]")
				}
			}
			kept, _ := stream.passages("id")
			passages = append(passages, kept...)
			require.LessOrEqual(t, len(stream.marks), 6)
		}
		text, _ := interleave(passages)
		heading := "[stdout]"
		for line := range strings.SplitSeq(text, "\n") {
			if len(line) == len(heading) {
				heading = line
			} else if len(line) == 3 {
				got = append(got, line+" "+heading)
			}
		}
		slices.Sort(want)
		require.Equal(t, want, got)
	})
}

func TestTakeLines(t *testing.T) {
	long, half := strings.Repeat("€", pageSize), strings.Repeat("x", pageSize/2-1)+"\n"
	for name, c := range map[string]struct {
		file, text, note   string
		first, limit, next int
	}{
		"empty":            {first: 1},
		"no last break":    {file: "a\r\nb", first: 1, text: "a\r\nb"},
		"a range":          {file: "a\nb\nc\n", first: 2, limit: 1, text: "b\n", next: 3, note: "lines 2 to 2"},
		"to the very end":  {file: "a\nb\n", first: 1, limit: 2, text: "a\nb\n"},
		"a full page":      {file: half + half + "a\n", first: 1, text: half + half, next: 3, note: "line 3"},
		"before long line": {file: "a\n" + long, first: 1, text: "a\n", next: 2, note: "line 2"},
		"a long line":      {file: long + "\nb", first: 1, text: long[:pageSize/3*3], next: 2, note: "cut off"},
		"after long line":  {file: long + "\nb", first: 2, text: "b"},
		"not UTF-8":        {file: "caf\xe9", first: 1, text: "caf\uFFFD", note: "not UTF-8"},
	} {
		var r readResult
		require.NoError(t, r.takeLines(strings.NewReader(c.file), c.first, c.limit), name)
		assert.True(t, c.text == r.Text, "%s: %.50q", name, r.Text)
		assert.Equal(t, c.next, r.NextLine, name)
		assert.Contains(t, r.Note, c.note, name)
		assert.Equal(t, c.note == "", r.Note == "", name)
	}
	for _, file := range []string{"a\nb", "a\nb\n"} {
		assert.ErrorContains(t, new(readResult).takeLines(strings.NewReader(file), 5, 0), "which is on line 2")
	}
}
