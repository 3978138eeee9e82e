package catalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/lullwake/lullwake/pkg/events"
)

var (
	namePattern   = regexp.MustCompile(`^[A-Za-z0-9_-]{1,128}$`)
	labelPattern  = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	objectPattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`)
	numberPattern = regexp.MustCompile(`^(0|[1-9][0-9]*)(\.[0-9]+)?$`)
	sizePattern   = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?) ?((?:[kKMGT]i?)?)B?$`)
)

var sizeUnits = map[string]float64{
	"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12,
	"Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40,
}

// ParseDuration reads a duration as events write it: "90s", "14d", or a number of seconds.
func ParseDuration(text string) (time.Duration, error) {
	encoded := text
	if !numberPattern.MatchString(text) {
		encoded = strconv.Quote(text)
	}
	var d events.Duration
	if err := json.Unmarshal([]byte(encoded), &d); err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a duration such as 90s, 1h30m or 14d", text)
	}
	return time.Duration(d), nil
}

// ParseSize reads a number of bytes, with or without a unit.
func ParseSize(text string) (int64, error) {
	if match := sizePattern.FindStringSubmatch(text); match != nil {
		number, err := strconv.ParseFloat(match[1], 64)
		bytes := number * sizeUnits[match[2]]
		if err == nil && bytes >= 1 && bytes < math.MaxInt64 {
			return int64(bytes), nil
		}
	}
	return 0, fmt.Errorf("%q is not a size above zero such as 512Ki, 64MiB or 1Gi", text)
}

// scalar makes a decoder out of a parser of text, so quotes around a value never matter.
func scalar[T any](into *T, parse func(string) (T, error)) decoder {
	return func(n *yaml.Node) (err error) {
		if isEmpty(n) {
			return errors.New("the value is missing")
		}
		if n.Kind != yaml.ScalarNode {
			return errors.New("want one value, not a list or map")
		}
		*into, err = parse(strings.TrimSpace(n.Value))
		return err
	}
}

func timer(into *time.Duration) decoder { return scalar(into, ParseDuration) }

// deadline is a timer that cannot be turned off.
func deadline(into *time.Duration) decoder {
	return scalar(into, func(text string) (time.Duration, error) {
		d, err := ParseDuration(text)
		if err == nil && d == 0 {
			err = errors.New("must be above zero")
		}
		return d, err
	})
}

func size(into *int64) decoder { return scalar(into, ParseSize) }

func count(into *int, most int) decoder {
	return scalar(into, func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 || n > most {
			return 0, fmt.Errorf("%q is not a whole number from 1 to %d", text, most)
		}
		return n, nil
	})
}

func boolean(into *bool) decoder {
	return scalar(into, func(text string) (bool, error) {
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			return true, nil
		case "false", "no", "off":
			return false, nil
		}
		return false, fmt.Errorf("%q is neither true nor false", text)
	})
}

func label(into *string) decoder {
	return fitting(into, labelPattern.MatchString, "is not a Kubernetes name: up to 63 of a-z, 0-9 and inner dashes")
}

func objectName(into *string) decoder {
	return fitting(into, objectPattern.MatchString, "is not a Kubernetes name: up to 253 of a-z, 0-9 and inner dashes and dots")
}

// fitting reads text that fits. The error for any other quotes it, and goes on with fault.
func fitting(into *string, fits func(string) bool, fault string) decoder {
	return scalar(into, func(text string) (string, error) {
		if !fits(text) {
			return "", fmt.Errorf("%q %s", text, fault)
		}
		return text, nil
	})
}

func oneOf(choices []string, into *string) decoder {
	return fitting(into, among(choices), "is not defined; there is "+strings.Join(choices, ", "))
}

func choice(into *string, choices ...string) decoder {
	return fitting(into, among(choices), "is not one of "+strings.Join(choices, ", "))
}

func among(choices []string) func(string) bool {
	return func(text string) bool { return slices.Contains(choices, text) }
}

// text keeps the spaces around a value, which matter in an argument.
func text(into *string) decoder {
	return func(n *yaml.Node) error {
		return scalar(into, func(string) (string, error) { return n.Value, nil })(n)
	}
}

// listOf reads one value or a list of them.
func listOf[S ~[]T, T any](into *S, element func(*T) decoder) decoder {
	return func(n *yaml.Node) error {
		list := items(n)
		if len(list) == 0 {
			return errors.New("the list is empty")
		}
		*into = make(S, len(list))
		for i, item := range list {
			if err := element(&(*into)[i])(item); err != nil {
				return err
			}
		}
		return nil
	}
}

func scalars[S ~[]T, T any](into *S, parse func(string) (T, error)) decoder {
	return listOf(into, func(into *T) decoder { return scalar(into, parse) })
}

func someOf(choices []string, into *[]string) decoder {
	return func(n *yaml.Node) error {
		err := listOf(into, func(into *string) decoder { return oneOf(choices, into) })(n)
		slices.Sort(*into)
		*into = slices.Compact(*into)
		return err
	}
}

func block(known fields) decoder {
	return func(n *yaml.Node) error { return decodeFields(n, known) }
}

// word is text that must not be empty.
func word(into *string) decoder {
	return scalar(into, func(text string) (string, error) {
		if text == "" {
			return "", errors.New("must not be empty")
		}
		return text, nil
	})
}

const notAName = "is not a name: 1 to 128 of A-Z, a-z, 0-9, _ and -"

func name(into *string) decoder { return fitting(into, namePattern.MatchString, notAName) }

// namedEntries reads a map whose keys are names, such as those of tenants or profiles.
func namedEntries(into *[]entry) decoder {
	return func(n *yaml.Node) (err error) {
		*into, err = entries(n)
		for _, e := range *into {
			if !namePattern.MatchString(e.key.Value) {
				return errorAt(e.key, "%q %s", e.key.Value, notAName)
			}
		}
		return err
	}
}

// eachNamed reads such a map entry by entry.
func eachNamed(decode func(entry) error) decoder {
	return func(n *yaml.Node) error {
		var named []entry
		if err := namedEntries(&named)(n); err != nil {
			return err
		}
		for _, e := range named {
			if err := decode(e); err != nil {
				return err
			}
		}
		return nil
	}
}
