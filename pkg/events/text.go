package events

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	digits    = "0123456789"
	lowerHex  = digits + "abcdef"
	lowerCase = "abcdefghijklmnopqrstuvwxyz"
	letters   = lowerCase + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// madeOf reports whether s is one or more characters of the set.
func madeOf(s, set string) bool { return s != "" && strings.TrimLeft(s, set) == "" }

// quote makes a user's text fit for a message: short, one line, printable ASCII.
func quote(s string) string {
	const most = 48
	if len(s) <= most {
		return strconv.QuoteToASCII(s)
	}
	end := most
	for end > most-utf8.UTFMax && !utf8.RuneStart(s[end]) {
		end--
	}
	return strconv.QuoteToASCII(s[:end]) + "..."
}

// named puts a name in front of an error that reads on from one, if there is an error.
func named(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %w", name, err)
}

// nearest returns the known name that name was most likely meant to be.
func nearest(name string, known []string) string {
	name = strings.ToLower(name[:min(len(name), maxNameSize)])
	score := func(candidate string) int {
		candidate = strings.ToLower(candidate)
		edits := editDistance(name, candidate)
		// An abbreviation or an added word takes many edits, but is as likely a slip as a typo.
		switch {
		case len(name) > 2 && abbreviates(name, candidate):
			return edits
		case strings.Contains(name, candidate):
			return 100 + edits
		}
		return 100 * edits
	}
	return slices.MinFunc(known, func(a, b string) int { return score(a) - score(b) })
}

// abbreviates reports whether leaving letters out of long can give short.
func abbreviates(short, long string) bool {
	for i := range len(long) {
		if short != "" && short[0] == long[i] {
			short = short[1:]
		}
	}
	return short == ""
}

// editDistance is the Levenshtein distance in bytes.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
