package events

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// encoding/json judges the syntax, but its decoder folds the case of names, keeps the last of two
// equal ones and replaces broken text, all silently. So this file walks what it has found valid.

const jsonSpace = " \t\r\n"

var errTooDeep = fmt.Errorf("is nested deeper than the limit of %d levels", MaxDepth)

// value is one valid JSON value with no space around it.
type value []byte

// trimJSON drops a byte-order mark and surrounding space.
func trimJSON(b []byte) []byte {
	return bytes.Trim(bytes.TrimPrefix(b, []byte("\ufeff")), jsonSpace)
}

// readJSON checks untrusted bytes. Its errors read on from the name of what was checked.
func readJSON(b []byte, maxDepth int) (value, error) {
	b = trimJSON(b)
	switch {
	case bytes.HasPrefix(b, []byte("\xff\xfe")), bytes.HasPrefix(b, []byte("\xfe\xff")):
		return nil, errors.New("is UTF-16, but JSON must be UTF-8")
	case !utf8.Valid(b):
		return nil, errors.New("is not JSON: it is not valid UTF-8")
	case nestsDeeper(b, maxDepth):
		return nil, errTooDeep
	case json.Valid(b):
		return b, nil
	}
	var syntax *json.SyntaxError
	if err := json.Unmarshal(b, new(json.RawMessage)); errors.As(err, &syntax) && syntax.Offset > 0 {
		at := int(syntax.Offset) - 1
		if strings.HasPrefix(syntax.Error(), "invalid character") {
			r, _ := utf8.DecodeRune(b[at:])
			return nil, fmt.Errorf("is not JSON: unexpected %+q at byte %d", r, at+1)
		}
	}
	return nil, errors.New("is not JSON: it ends too early")
}

func nestsDeeper(b []byte, limit int) bool {
	for i, depth := 0, 0; i < len(b); i++ {
		switch b[i] {
		case '"':
			i += stringSize(b[i:]) - 1
		case '{', '[':
			if depth++; depth > limit {
				return true
			}
		case '}', ']':
			depth--
		}
	}
	return false
}

// stringSize measures the string that starts b, quotes included. An unclosed one takes all of b.
func stringSize(b []byte) int {
	for i := 1; ; i++ {
		next := bytes.IndexByte(b[i:], '"')
		if next < 0 {
			return len(b)
		}
		i += next
		backslashes := 0
		for b[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i + 1
		}
	}
}

// cutValue takes the next name or value off the inside of an object or array.
// It returns nil at the closing bracket.
func cutValue(b []byte) (v value, rest []byte) {
	for b[0] <= ' ' || b[0] == ',' || b[0] == ':' {
		b = b[1:]
	}
	var size int
	switch b[0] {
	case '}', ']':
		return nil, nil
	case '"':
		size = stringSize(b)
	case '{', '[':
		size = 1
		for depth := 1; depth > 0; size++ {
			switch b[size] {
			case '"':
				size += stringSize(b[size:]) - 1
			case '{', '[':
				depth++
			case '}', ']':
				depth--
			}
		}
	default:
		size = bytes.IndexAny(b, ",]}"+jsonSpace)
	}
	return b[:size], b[size:]
}

// members yields an object's names and values, repeated names included.
func (v value) members() iter.Seq2[value, value] {
	return func(yield func(name, member value) bool) {
		for name, rest := cutValue(v[1:]); name != nil; name, rest = cutValue(rest) {
			var member value
			if member, rest = cutValue(rest); !yield(name, member) {
				return
			}
		}
	}
}

// elements yields an array's values.
func (v value) elements() iter.Seq[value] {
	return func(yield func(value) bool) {
		for element, rest := cutValue(v[1:]); element != nil && yield(element); {
			element, rest = cutValue(rest)
		}
	}
}

// jsonKind is a JSON type, worded for a message.
type jsonKind string

const (
	jsonNull    jsonKind = "null"
	jsonBoolean jsonKind = "a boolean"
	jsonNumber  jsonKind = "a number"
	jsonString  jsonKind = "a string"
	jsonArray   jsonKind = "an array"
	jsonObject  jsonKind = "an object"
)

func (v value) kind() jsonKind {
	switch v[0] {
	case 'n':
		return jsonNull
	case 't', 'f':
		return jsonBoolean
	case '"':
		return jsonString
	case '[':
		return jsonArray
	case '{':
		return jsonObject
	}
	return jsonNumber
}

func (v value) expect(k jsonKind) error {
	if v.kind() != k {
		return fmt.Errorf("must be %s, not %s", k, v.kind())
	}
	return nil
}

// text returns a string's content. Half of a surrogate pair becomes bytes that are not UTF-8,
// so that the checks for valid text catch it.
func (v value) text() string {
	rest := v[1 : len(v)-1]
	var out strings.Builder
	out.Grow(len(rest))
	for {
		plain, escape, found := bytes.Cut(rest, []byte{'\\'})
		out.Write(plain)
		if !found {
			return out.String()
		}
		if escape[0] != 'u' {
			out.WriteByte("\"\\/\b\f\n\r\t"[strings.IndexByte(`"\/bfnrt`, escape[0])])
			rest = escape[1:]
			continue
		}
		r := hexRune(escape[1:5])
		rest = escape[5:]
		if utf16.IsSurrogate(r) && bytes.HasPrefix(rest, []byte(`\u`)) {
			if pair := utf16.DecodeRune(r, hexRune(rest[2:6])); pair != utf8.RuneError {
				r, rest = pair, rest[6:]
			}
		}
		if utf16.IsSurrogate(r) {
			out.Write([]byte{0xed, 0x80 | byte(r>>6&0x3f), 0x80 | byte(r&0x3f)})
		} else {
			out.WriteRune(r)
		}
	}
}

func hexRune(b []byte) rune {
	n, _ := strconv.ParseUint(string(b), 16, 16) // The syntax has been checked.
	return rune(n)
}

// decimal returns a number exactly, as significand × 10^exponent with no needless zero, so that
// 30, 30.0 and 3e1 come out alike. It reports false if the exponent is past all reason.
func (v value) decimal() (significand string, exponent int64, ok bool) {
	number, power, scaled := strings.Cut(strings.ToLower(string(v)), "e")
	if scaled {
		var err error
		if exponent, err = strconv.ParseInt(power, 10, 32); err != nil {
			return "", 0, false
		}
	}
	whole, fraction, _ := strings.Cut(number, ".")
	all := strings.TrimLeft(whole+fraction, "-0")
	if significand = strings.TrimRight(all, "0"); significand == "" {
		return "0", 0, true
	}
	exponent += int64(len(all) - len(significand) - len(fraction))
	if v[0] == '-' {
		significand = "-" + significand
	}
	return significand, exponent, true
}

// integer returns a whole number that fits in so many bits, however it is written.
func (v value) integer(bits int) (int64, bool) {
	significand, exponent, ok := v.decimal()
	if !ok || exponent < 0 || exponent > 18 {
		return 0, false
	}
	n, err := strconv.ParseInt(significand+strings.Repeat("0", int(exponent)), 10, bits)
	return n, err == nil
}

// marshal is json.Marshal without the escaping of <, > and &, which shell commands are full of.
func marshal(v any) ([]byte, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(b.Bytes(), []byte("\n")), nil
}
