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

func digestOfJSON(eventType string, data value) string {
	kept := keepAll
	if isOwnType(eventType) {
		kept = keepGiven
	}
	return digest(appendCanonical(digestHead(eventType, len(data)), data, kept))
}

// keep says which of an object's own members count.
type keep int

const (
	keepAll keep = iota
	// keepGiven takes null for absent.
	keepGiven
	// keepContent leaves out the name of a stored object, which differs each time that it is uploaded.
	keepContent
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

// appendCanonical writes a value in a form that ignores the order of names, white space, escapes
// and the spelling of numbers.
func appendCanonical(b []byte, v value, kept keep) []byte {
	switch v.kind() {
	case jsonString:
		return appendCounted(b, 's', v.text())
	case jsonNumber:
		if significand, exponent, ok := v.decimal(); ok {
			return appendCounted(b, 'd', significand+"e"+strconv.FormatInt(exponent, 10))
		}
		return appendCounted(b, 'd', string(v))
	case jsonArray:
		b = append(b, '[')
		for element := range v.elements() {
			b = appendCanonical(b, element, keepAll)
		}
		return append(b, ']')
	case jsonObject:
		type member struct {
			name  string
			value value
		}
		members := make([]member, 0, 8)
		for name, m := range v.members() {
			if kept == keepAll || kept == keepGiven && m.kind() != jsonNull || kept == keepContent && name.text() != "name" {
				members = append(members, member{name.text(), m})
			}
		}
		slices.SortStableFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
		b = append(b, '{')
		for _, m := range members {
			inner := keepAll
			if kept == keepGiven && m.name == "stdinObject" {
				inner = keepContent
			}
			b = appendCanonical(appendCounted(b, 's', m.name), m.value, inner)
		}
		return append(b, '}')
	}
	return append(b, v[0]) // n, t or f
}
