package console

import (
	"bytes"
	"regexp"
	"strings"
	"sync"
)

// queries matches the sequences that a terminal answers by typing.
var queries = sync.OnceValue(func() *regexp.Regexp {
	const end = `(?:\x07|\x1b\\)`
	return regexp.MustCompile(`\x1b(?:` + strings.Join([]string{
		`Z`, `\[[>=]?[0-9;]*c`, `\[>[0-9]*q`, // what it is
		`\[\??[0-9;]*n`, `\[[01]?x`, // its status and its cursor
		`\[\??[0-9;]*\$[puw]`, `\[\?[0-9;]*[umS]`, // its modes
		`\[(?:1[1345689]|2[01])(?:;[0-9]*)*t`,             // its window
		`\](?:[45]|1[0-9]|52)(?:;[^\x07\x1b]*)?;\?` + end, // its colours and the clipboard
		`P[$+]q[^\x07\x1b]*` + end,                        // its settings
	}, "|") + `)`)
})

// A terminal reports its focus as soon as it is told to report it.
const focusOn, focusOff = "\x1b[?1004h", "\x1b[?1004l"

// BlankQueries readies output for being shown again: the answer to an old query would be typed into
// whatever runs now. They become NULs, which a terminal ignores, so every offset stays.
func (t *Tail) BlankQueries() {
	blank := func(b []byte) []byte { return make([]byte, len(b)) }
	t.bytes = queries().ReplaceAllFunc(t.bytes, blank)
	past := t.bytes[:max(0, bytes.LastIndex(t.bytes, []byte(focusOff)))]
	copy(past, bytes.ReplaceAll(past, []byte(focusOn), blank([]byte(focusOn))))
}
