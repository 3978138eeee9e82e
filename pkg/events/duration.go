package events

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	errNegative = errors.New("must not be negative")
	errTooLong  = fmt.Errorf("must be at most %dd", maxDuration/day)

	durationForm = regexp.MustCompile(`^(?:(\d+(?:\.\d+)?)d)?((?:\d+(?:\.\d+)?(?:h|m|s|ms|us|µs|ns))*)$`)
)

// String is like that of [time.Duration], without trailing zero units: "5m", "1h30m".
func (d Duration) String() string {
	s := time.Duration(d).String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

// MarshalText writes [Duration.String].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads a duration with units, such as 90s, 1h30m or 14d, or a bare 0.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := parseDuration(string(text))
	if err == nil {
		*d = parsed
	}
	return named("duration", err)
}

// UnmarshalJSON reads a string with units or a number of seconds.
func (d *Duration) UnmarshalJSON(b []byte) error { return unmarshal(d, b, "duration", readDuration) }

func readDuration(v value) (Duration, error) {
	switch v.kind() {
	case jsonString:
		return parseDuration(v.text())
	case jsonNumber:
		significand, _, _ := v.decimal()
		if significand == "0" {
			return 0, nil
		}
		if v[0] == '-' {
			return 0, errNegative
		}
		d, err := scale(string(v), time.Second)
		return max(d, 1), err // Zero turns a timer off, so nothing else may round to it.
	}
	return 0, fmt.Errorf(`must be a string such as "90s" or a number of seconds, not %s`, v.kind())
}

func parseDuration(s string) (Duration, error) {
	if s == "0" {
		return 0, nil
	}
	if strings.HasPrefix(s, "-") {
		return 0, errNegative
	}
	parts := durationForm.FindStringSubmatch(s[:min(len(s), maxNameSize)])
	if s == "" || parts == nil || parts[0] != s {
		return 0, fmt.Errorf(`must be like "90s", "1h30m" or "14d", not %s`, quote(s))
	}
	days, err := scale("0"+parts[1], day)
	if err != nil {
		return 0, err
	}
	rest, err := time.ParseDuration("0s" + parts[2])
	if err != nil || rest > maxDuration-time.Duration(days) {
		return 0, errTooLong
	}
	d := days + Duration(rest)
	if strings.ContainsAny(s, "123456789") {
		d = max(d, 1)
	}
	return d, nil
}

// scale returns a well-formed, non-negative number of units.
func scale(number string, unit time.Duration) (Duration, error) {
	n, err := strconv.ParseFloat(number, 64)
	if err != nil || n > float64(maxDuration/unit) {
		return 0, errTooLong
	}
	whole, fraction := math.Modf(n)
	return Duration(time.Duration(whole)*unit + time.Duration(math.Round(fraction*float64(unit)))), nil
}

func checkDuration(name string, d *Duration) error {
	switch {
	case d == nil:
	case *d < 0:
		return named(name, errNegative)
	case time.Duration(*d) > maxDuration:
		return named(name, errTooLong)
	}
	return nil
}
