package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

// format is the value of --output.
type format string

const (
	formatText format = "text"
	formatJSON format = "json"
)

// A parser is the value of a flag, with the default that help shows, if any.
type parser struct {
	kind, shown string
	parse       func(string) error
}

func (p parser) Type() string       { return p.kind }
func (p parser) String() string     { return p.shown }
func (p parser) Set(s string) error { return p.parse(s) }

func formatFlag(into *format, known ...format) parser {
	return parser{"format", string(*into), func(s string) error {
		if !slices.Contains(known, format(s)) {
			return fmt.Errorf("it must be %s", either(known))
		}
		*into = format(s)
		return nil
	}}
}

func either(formats []format) string {
	text := string(formats[0])
	for _, f := range formats[1 : len(formats)-1] {
		text += ", " + string(f)
	}
	return text + " or " + string(formats[len(formats)-1])
}

// durationFlag reads the durations of events, and leaves its target nil unless it is given.
func durationFlag(into **events.Duration) parser {
	return parser{"duration", "", func(s string) error {
		*into = new(events.Duration)
		return (*into).UnmarshalText([]byte(s))
	}}
}

// pairsFlag collects NAME=VALUE. Unlike pflag's map flags it gives commas and quotes no meaning.
func pairsFlag(into *map[string]string) parser {
	return parser{"NAME=VALUE", "", func(s string) error {
		name, value, ok := strings.Cut(s, "=")
		if !ok || name == "" {
			return errors.New("it must be NAME=VALUE")
		}
		if *into == nil {
			*into = map[string]string{}
		}
		(*into)[name] = value
		return nil
	}}
}

// timeFlag reads RFC 3339, or a date and time in the local zone.
func timeFlag(into *time.Time) parser {
	return parser{"time", "", func(s string) error {
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04"} {
			// The zero time would read as no time at all.
			if t, err := time.ParseInLocation(layout, strings.Replace(s, " ", "T", 1), time.Local); err == nil && !t.IsZero() {
				*into = t
				return nil
			}
		}
		return errors.New("it must be like 2030-01-02T15:04:05Z or, in local time, '2030-01-02 15:04'")
	}}
}

func volumesFlag(into *[]events.Volume) parser {
	return parser{"NAME=SIZE", "", func(s string) error {
		parts := strings.Split(s, ",")
		name, size, ok := strings.Cut(parts[0], "=")
		if !ok {
			return errors.New("it must start with NAME=SIZE, such as data=10Gi")
		}
		volume := events.Volume{Name: name, Size: size}
		for _, option := range parts[1:] {
			switch key, value, _ := strings.Cut(option, "="); {
			case key == "class" && value != "":
				volume.StorageClass = value
			case key == "mode" && value != "":
				volume.AccessMode = value
			default:
				return fmt.Errorf("%q is neither class=NAME nor mode=MODE", option)
			}
		}
		*into = append(*into, volume)
		return nil
	}}
}

func containerEnvFlag(into *[]events.ContainerVariable) parser {
	const form = "[CONTAINER:]NAME=VALUE"
	return parser{form, "", func(s string) error {
		name, value, ok := strings.Cut(s, "=")
		if !ok {
			return errors.New("it must be " + form)
		}
		variable := events.ContainerVariable{Name: name, Value: value}
		if container, name, ok := strings.Cut(name, ":"); ok {
			variable.ContainerName, variable.Name = container, name
		}
		*into = append(*into, variable)
		return nil
	}}
}

// keyFlag reads a control character, or zero for none.
func keyFlag(into *byte) parser {
	name := func(key byte) string {
		if key == 0 {
			return "none"
		}
		return "ctrl-" + strings.ToLower(string(rune(key|'@')))
	}
	return parser{"key", name(*into), func(s string) error {
		for key := range byte(controlMask + 1) {
			if strings.EqualFold(name(key), s) {
				*into = key
				return nil
			}
		}
		return errors.New(`it must be like ctrl-] or ctrl-q, or none`)
	}}
}
