package mcp

import (
	"cmp"
	"slices"
	"strings"
)

// turns counts how often a command's output has gone from one stream to the other.
type turns struct {
	stream string
	count  int
}

// A mark is the offset at which a stream took a turn.
type mark struct {
	turn   int
	offset int64
}

// A passage is text of one stream, from one turn.
type passage struct {
	turn         int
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
	slices.SortStableFunc(passages, func(a, b passage) int { return cmp.Compare(a.turn, b.turn) })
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
