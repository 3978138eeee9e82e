package events

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
)

// Digests are stored and compared across releases: any change to what is hashed here would turn
// a retry into id_reused. Every part is tagged and counted, so no two inputs share a form.

const digestSize = 16

// RepeatablePrefix starts the name of an object that a [FileWrite] may bring again under another such
// name, and still be a duplicate.
const RepeatablePrefix = "lullwake-upload-"

func digestOfJSON(eventType string, data value) string {
	kept := keepAll
	if isOwnType(eventType) {
		kept = keepGiven
	}
	d := newDecoder(data)
	defer d.release()
	return digest(appendCanonical(digestHead(eventType, len(data)), d, kept))
}

// keep says which of an object's own members count.
type keep int

const (
	keepAll keep = iota
	// keepGiven takes null for absent.
	keepGiven
	// keepContent leaves out the name of a stored object, which differs each time that it is uploaded.
	keepContent
	// keepLastingName leaves it out only if it has [RepeatablePrefix].
	keepLastingName
)

func digestOfBytes(eventType string, data []byte) string {
	return digest(append(append(digestHead(eventType, len(data)), 'b'), data...))
}

func digestHead(eventType string, dataSize int) []byte {
	return appendCounted(make([]byte, 0, 64+len(eventType)+dataSize), 'T', eventType)
}

func digest(canonical []byte) string {
	sum := sha256.Sum256(canonical)
	return hex.EncodeToString(sum[:digestSize])
}

func appendCounted(b []byte, tag byte, s string) []byte {
	return append(binary.AppendUvarint(append(b, tag), uint64(len(s))), s...)
}

// appendCanonical writes the next value in a form that ignores the order of names, white space,
// escapes and the spelling of numbers.
func appendCanonical(b []byte, d *decoder, kept keep) []byte {
	switch d.PeekKind() {
	case '"':
		return appendCounted(b, 's', d.next().text())
	case '0':
		number := d.next()
		if significand, exponent, ok := number.decimal(); ok {
			return appendCounted(b, 'd', significand+"e"+strconv.FormatInt(exponent, 10))
		}
		return appendCounted(b, 'd', string(number))
	case '[':
		b = append(b, '[')
		for d.enter(); d.more(); {
			b = appendCanonical(b, d, keepAll)
		}
		return append(b, ']')
	case '{':
		return append(appendMembers(append(b, '{'), d, kept), '}')
	}
	return append(b, d.next()[0]) // n, t or f
}

// appendMembers sorts by name. Members of one name stay in their order.
func appendMembers(b []byte, d *decoder, kept keep) []byte {
	type member struct {
		name     string
		from, to int
	}
	start, members := len(b), make([]member, 0, 8)
	for d.enter(); d.more(); {
		name, from, inner := d.next().text(), len(b), keepAll
		switch {
		case kept == keepGiven && d.PeekKind() == 'n', kept == keepContent && name == "name":
			d.next()
			continue
		case kept == keepGiven && name == "stdinObject":
			inner = keepContent
		case kept == keepGiven && name == "object":
			inner = keepLastingName
		case kept == keepLastingName && name == "name" && d.PeekKind() == '"':
			if text := d.next().text(); !strings.HasPrefix(text, RepeatablePrefix) {
				b = appendCounted(appendCounted(b, 's', name), 's', text)
				members = append(members, member{name, from - start, len(b) - start})
			}
			continue
		}
		b = appendCanonical(appendCounted(b, 's', name), d, inner)
		members = append(members, member{name, from - start, len(b) - start})
	}
	slices.SortStableFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
	b, unsorted := b[:start], slices.Clone(b[start:])
	for _, m := range members {
		b = append(b, unsorted[m.from:m.to]...)
	}
	return b
}
