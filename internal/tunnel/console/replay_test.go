package console

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAReplayAsksNothingAndShowsTheSame(t *testing.T) {
	replay := func(text string) string {
		var tail Tail
		tail.Append([]byte(text))
		sent := tail.From(0)
		tail.BlankQueries()
		assert.Equal(t, text, string(sent.Data), "a message under way stays as it is")
		return string(tail.From(0).Data)
	}
	for _, query := range []string{
		"[6n", "[?6n", "[5n", "[c", "[0c", "[>c", "[=c", "Z", "[>q", "[?u", "[?4m", "[?2026$p", "[4$p", "[18t", "[14;2t",
		"]11;?\a", "]10;?;?\x1b\\", "]4;1;?\a", "]52;c;?\a", "P$qm\x1b\\", "P+q544e\x1b\\",
	} {
		assert.Equal(t, "a"+strings.Repeat("\x00", 1+len(query))+"b", replay("a\x1b"+query+"b"), "%q", query)
	}
	const shown = "\xff[6n é\x1b[1;31m\x1b[2J\x1bc\x1b[u\x1b[2 q\x1b[22;0t\x1b[>4;2m\x1b[?1049h\x1b]0;why;?\a\x1b]11;#000\a"
	assert.Equal(t, shown, replay(shown))
	assert.Equal(t, strings.Repeat("\x00", len(focusOn))+focusOff+focusOn, replay(focusOn+focusOff+focusOn))
}
