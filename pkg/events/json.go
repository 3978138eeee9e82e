package events

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"sync"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// encoding/json's decoder folds the case of names, keeps the last of two equal ones and replaces
// broken text, all silently. So events are read member by member.

const jsonSpace = " \t\r\n"

var errTooDeep = fmt.Errorf("is nested deeper than the limit of %d levels", MaxDepth)

// value is one valid JSON value with no space around it.
type value []byte

// trimJSON drops a byte-order mark and surrounding space.
func trimJSON(b []byte) []byte {
	return bytes.Trim(bytes.TrimPrefix(b, []byte("\ufeff")), jsonSpace)
}

// A decoder reads JSON in place. Its own methods are for a [value], and so cannot fail.
type decoder struct {
	jsontext.Decoder
	input bytes.Buffer
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

// newDecoder lets repeated names and halves of surrogate pairs through: they are JSON, and whoever
// reads a field can name it in the error.
func newDecoder(b []byte) *decoder {
	d := decoders.Get().(*decoder)
	d.input = *bytes.NewBuffer(b)
	d.Reset(&d.input, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return d
}

func (d *decoder) release() { decoders.Put(d) }

// enter goes into an array or object.
func (d *decoder) enter() { _, _ = d.ReadToken() }

// more reports whether that has more in it, and leaves it if not.
func (d *decoder) more() bool {
	if kind := d.PeekKind(); kind != ']' && kind != '}' {
		return true
	}
	_, _ = d.ReadToken()
	return false
}

func (d *decoder) next() value {
	v, _ := d.ReadValue()
	return value(v)
}

// readJSON checks untrusted bytes. Its errors read on from the name of what was checked.
func readJSON(b []byte, maxDepth int) (value, error) { return walkJSON(b, maxDepth, func(value) {}) }

// walkJSON is readJSON that visits each name and value of the top level on its way, which spares a
// large event a second reading.
func walkJSON(b []byte, maxDepth int, visit func(value)) (value, error) {
	if b = trimJSON(b); !utf8.Valid(b) {
		return nil, errors.New("is not JSON: it is not valid UTF-8; if it is UTF-16, convert it")
	}
	d := newDecoder(b)
	defer d.release()
	for start := int64(0); ; {
		switch _, err := d.ReadToken(); {
		case d.StackDepth() > maxDepth:
			return nil, errTooDeep
		case err == nil && d.StackDepth() > 1:
		case err == nil && d.StackDepth() == 1:
			if start > 0 {
				visit(bytes.TrimLeft(b[start:d.InputOffset()], jsonSpace+",:"))
			}
			start = d.InputOffset()
		case err == nil && d.InputOffset() == int64(len(b)):
			return b, nil
		default:
			return nil, syntaxError(b)
		}
	}
}

// syntaxError asks encoding/json, which points at the very character. jsontext may point at the
// comma or backslash before it.
func syntaxError(b []byte) error {
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(b, new(json.RawMessage)))
	if !ok || !strings.HasPrefix(syntax.Error(), "invalid character") {
		return errors.New("is not JSON: it ends too early")
	}
	r, _ := utf8.DecodeRune(b[syntax.Offset-1:])
	return fmt.Errorf("is not JSON: unexpected %+q at byte %d", r, syntax.Offset)
}

// members yields an object's names and values, repeated names included.
func (v value) members() iter.Seq2[value, value] {
	return func(yield func(name, member value) bool) {
		d := newDecoder(v)
		defer d.release()
		for d.enter(); d.more(); {
			if !yield(d.next(), d.next()) {
				return
			}
		}
	}
}

// elements yields an array's values.
func (v value) elements() iter.Seq[value] {
	return func(yield func(value) bool) {
		d := newDecoder(v)
		defer d.release()
		for d.enter(); d.more(); {
			if !yield(d.next()) {
				return
			}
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

// kindByFirstByte leaves out numbers, which start in many ways.
var kindByFirstByte = [256]jsonKind{'n': jsonNull, 't': jsonBoolean, 'f': jsonBoolean, '"': jsonString, '[': jsonArray, '{': jsonObject}

func (v value) kind() jsonKind { return cmp.Or(kindByFirstByte[v[0]], jsonNumber) }

func (v value) expect(k jsonKind) error {
	if v.kind() != k {
		return fmt.Errorf("must be %s, not %s", k, v.kind())
	}
	return nil
}

// text returns a string's content. Half of a surrogate pair becomes bytes that are not UTF-8, so
// that the checks for valid text catch it and digests tell one from another. jsontext would make
// them all U+FFFD, and takes long over each.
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

// Marshal is json.Marshal without the escaping of <, > and &, which shell commands are full of.
func Marshal(v any) ([]byte, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(b.Bytes(), []byte("\n")), nil
}
