package cli

import (
	"errors"
	"fmt"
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

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(s string) error {
	if format(s) != formatText && format(s) != formatJSON {
		return errors.New("it must be text or json")
	}
	*f = format(s)
	return nil
}

// durationFlag reads the durations of events, and leaves its target nil unless it is given.
type durationFlag struct{ target **events.Duration }

func (f durationFlag) Type() string { return "duration" }

func (f durationFlag) String() string {
	if *f.target == nil {
		return ""
	}
	return (*f.target).String()
}

func (f durationFlag) Set(s string) error {
	*f.target = new(events.Duration)
	return (*f.target).UnmarshalText([]byte(s))
}

// pairsFlag collects NAME=VALUE. Unlike pflag's map flags it gives commas and quotes no meaning.
type pairsFlag struct{ target *map[string]string }

func (f pairsFlag) Type() string   { return "NAME=VALUE" }
func (f pairsFlag) String() string { return "" }

func (f pairsFlag) Set(s string) error {
	name, value, ok := strings.Cut(s, "=")
	if !ok || name == "" {
		return fmt.Errorf("it must be %s", f.Type())
	}
	if *f.target == nil {
		*f.target = map[string]string{}
	}
	(*f.target)[name] = value
	return nil
}

// timeFlag reads RFC 3339, or a date and time in the local zone.
type timeFlag struct{ target *time.Time }

func (f timeFlag) Type() string   { return "time" }
func (f timeFlag) String() string { return "" }

func (f timeFlag) Set(s string) error {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		// The zero time would read as no time at all.
		if t, err := time.ParseInLocation(layout, strings.Replace(s, " ", "T", 1), time.Local); err == nil && !t.IsZero() {
			*f.target = t
			return nil
		}
	}
	return errors.New("it must be like 2030-01-02T15:04:05Z or, in local time, '2030-01-02 15:04'")
}

type volumesFlag struct{ target *[]events.Volume }

func (f volumesFlag) Type() string   { return "NAME=SIZE" }
func (f volumesFlag) String() string { return "" }

func (f volumesFlag) Set(s string) error {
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
	*f.target = append(*f.target, volume)
	return nil
}

type containerEnvFlag struct{ target *[]events.ContainerVariable }

func (f containerEnvFlag) Type() string   { return "[CONTAINER:]NAME=VALUE" }
func (f containerEnvFlag) String() string { return "" }

func (f containerEnvFlag) Set(s string) error {
	name, value, ok := strings.Cut(s, "=")
	if !ok {
		return fmt.Errorf("it must be %s", f.Type())
	}
	variable := events.ContainerVariable{Name: name, Value: value}
	if container, name, ok := strings.Cut(name, ":"); ok {
		variable.ContainerName, variable.Name = container, name
	}
	*f.target = append(*f.target, variable)
	return nil
}
