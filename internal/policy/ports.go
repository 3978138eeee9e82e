package policy

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// portRange reads a number, or two with a dash between them.
func portRange(pattern string) (first, last int, err error) {
	from, to, isRange := strings.Cut(pattern, "-")
	if !isRange {
		to = from
	}
	low, lowErr := strconv.ParseUint(from, 10, 16)
	high, highErr := strconv.ParseUint(to, 10, 16)
	if lowErr != nil || highErr != nil || low == 0 || low > high {
		return 0, 0, errors.New("is not a port from 1 to 65535, or a range such as 3000-3999")
	}
	return int(low), int(high), nil
}

// CheckPort says why a port may not be reached, if it may not.
func (p Policy) CheckPort(port int) error {
	matches := func(pattern string) bool {
		first, last, _ := portRange(pattern)
		return first <= port && port <= last
	}
	return p.Ports.judge("ports", "port "+strconv.Itoa(port), matches, matches)
}

// NamesPort reports whether port is allowed by its own number, and not just by a range or by default.
func (p Policy) NamesPort(port int) bool { return slices.Contains(p.Ports.Allow, strconv.Itoa(port)) }

// CheckTerminal says why a terminal may not be opened, if it may not.
func (p Policy) CheckTerminal() error { return p.Terminals.judge("terminals", "a terminal", nil, nil) }
