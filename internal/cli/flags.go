package cli

import (
	"errors"
	"fmt"
	"strings"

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
