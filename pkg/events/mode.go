package events

import (
	"errors"
	"fmt"
	"strconv"
)

// String returns four octal digits.
func (m Mode) String() string { return fmt.Sprintf("%04o", uint32(m)) }

// MarshalText writes [Mode.String].
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalJSON reads a string of three or four octal digits. It refuses a number: 444 may be
// meant as "0444" or be the value of 0o674, and a wrong guess would give away access.
func (m *Mode) UnmarshalJSON(b []byte) error { return unmarshal(m, b, "mode", readMode) }

func readMode(v value) (Mode, error) {
	if v.kind() == jsonNumber {
		return 0, errors.New(`must be an octal string such as "0644": a number could be meant as octal or as decimal`)
	}
	if v.kind() != jsonString {
		return 0, fmt.Errorf(`must be an octal string such as "0644", not %s`, v.kind())
	}
	s := v.text()
	n, err := strconv.ParseUint(s, 8, 12)
	if err != nil || len(s) < 3 || len(s) > 4 {
		return 0, fmt.Errorf(`must be three or four octal digits such as "0644", not %s`, quote(s))
	}
	return Mode(n), nil
}
