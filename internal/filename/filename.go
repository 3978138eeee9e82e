// Package filename spells a file's path as events carry it: in UTF-8, whatever its bytes.
package filename

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// mark is U+FFFD, which hardly any name has and which already means "not UTF-8" to a reader.
const mark = string(utf8.RuneError)

var escape = regexp.MustCompile(mark + `[89A-F][0-9A-F]`)

// Spell writes each byte that is not UTF-8 as U+FFFD and two hex digits. So that no two names
// share a spelling, it does the same to the bytes of a real U+FFFD that would read as such a mark.
func Spell(name string) string {
	var spelled strings.Builder
	for len(name) > 0 {
		r, size := utf8.DecodeRuneInString(name)
		if r == utf8.RuneError && (size == 1 || startsWithEscape(name)) {
			fmt.Fprintf(&spelled, "%s%X", mark, name[0])
			size = 1
		} else {
			spelled.WriteString(name[:size])
		}
		name = name[size:]
	}
	return spelled.String()
}

// FromUser spells a path that a shell or a URL gave as raw bytes. One in UTF-8 is a spelling already.
func FromUser(path string) string {
	if utf8.ValidString(path) {
		return path
	}
	return Spell(path)
}

func startsWithEscape(name string) bool {
	return escape.MatchString(name[:min(len(name), len(mark)+2)])
}

// Bytes undoes [Spell].
func Bytes(spelled string) string {
	return escape.ReplaceAllStringFunc(spelled, func(match string) string {
		b, _ := strconv.ParseUint(match[len(mark):], 16, 8) // The pattern has only hex digits.
		return string([]byte{byte(b)})
	})
}

func startsAtHome(path string) bool { return path == "~" || strings.HasPrefix(path, "~/") }

// ExpandHome puts home in place of a first element ~. An empty home is the workspace.
func ExpandHome(path, home string) string {
	if !startsAtHome(path) {
		return path
	}
	return cmp.Or(Spell(home), ".") + path[1:]
}

// Literal keeps the path of something that is really named ~ from being expanded.
func Literal(path string) string {
	if startsAtHome(path) {
		return "./" + path
	}
	return path
}
