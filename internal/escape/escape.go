// Package escape puts text in a JSON string, and takes it out. All that commands write passes
// through it, so it looks at eight bytes at once, where the JSON packages look at one.
package escape

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// forms has each ASCII character as it stands in a string.
var forms = func() (forms [128]string) {
	for c := range forms {
		quoted, _ := jsontext.AppendQuote(nil, []byte{byte(c)}) // ASCII is UTF-8
		forms[c] = string(quoted[1 : len(quoted)-1])
	}
	return forms
}()

// shortForms says what a backslash and one more character stand for.
var shortForms = func() (stands [256]byte) {
	for c, form := range forms {
		if len(form) == len(`\n`) {
			stands[form[1]] = byte(c)
		}
	}
	return stands
}()

const ones, tops = 0x0101010101010101, 0x8080808080808080

// Controls counts the bytes below a space.
func Controls(b []byte) (n int) {
	for ; len(b) >= 8; b = b[8:] {
		// With its top bit set first, no byte borrows from the next.
		word := binary.LittleEndian.Uint64(b)
		n += bits.OnesCount64(^((word | tops) - ones*' ') &^ word & tops)
	}
	for _, c := range b {
		if c < ' ' {
			n++
		}
	}
	return n
}

// index returns the place of the first quote, backslash or control character in s, or else its length.
func index[Text string | []byte](s Text) int {
	i := 0
	for ; len(s)-i >= 8; i += 8 {
		b := s[i : i+8]
		word := uint64(b[0]) | uint64(b[1])<<8 | uint64(b[2])<<16 | uint64(b[3])<<24 |
			uint64(b[4])<<32 | uint64(b[5])<<40 | uint64(b[6])<<48 | uint64(b[7])<<56
		// Taking n from an ASCII byte sets its top bit if it was less than n. A borrow spoils only later bytes.
		if found := ((word - ones*' ') | ((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones)) &^ word & tops; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(s) && s[i] >= ' ' && s[i] != '"' && s[i] != '\\' {
		i++
	}
	return i
}

// AppendQuote appends text, which must be UTF-8, as a string.
func AppendQuote(b []byte, text string) []byte {
	b = append(b, '"')
	for i := index(text); i < len(text); i = index(text) {
		b, text = append(append(b, text[:i]...), forms[text[i]]...), text[i+1:]
	}
	return append(append(b, text...), '"')
}

// AppendUnquote is [jsontext.AppendUnquote], to which it leaves any string with a long form or a fault.
func AppendUnquote(b, quoted []byte) ([]byte, error) {
	if len(quoted) > 0 && quoted[0] == '"' && utf8.Valid(quoted) {
		for text, rest := b, quoted[1:]; ; rest = rest[len(`\n`):] {
			i := index(rest)
			if text, rest = append(text, rest[:i]...), rest[i:]; string(rest) == `"` {
				return text, nil
			}
			if len(rest) < len(`\n`) || rest[0] != '\\' || shortForms[rest[1]] == 0 {
				break
			}
			text = append(text, shortForms[rest[1]])
		}
	}
	return jsontext.AppendUnquote(b, quoted)
}
