package service

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/lullwake/lullwake/internal/config"
	"github.com/lullwake/lullwake/pkg/events"
)

// Flags is a service's settings. Each flag can also be given as a LULLWAKE_* variable.
// The methods here take a flag's default from the variable that they fill.
type Flags struct {
	*pflag.FlagSet
	checks []func() error
}

func newFlags(program string) *Flags {
	set := pflag.NewFlagSet(program, pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	return &Flags{FlagSet: set}
}

// Check adds a test to run once all settings are read. Use it where settings depend on each
// other, and for secrets: the error for a flag that does not parse quotes its value.
func (f *Flags) Check(check func() error) { f.checks = append(f.checks, check) }

// Required declares a string that must not be empty.
func (f *Flags) Required(into *string, name, usage string) {
	f.StringVar(into, name, *into, usage)
	f.Check(func() error {
		if *into == "" {
			return fmt.Errorf("%s must not be empty", Setting(name))
		}
		return nil
	})
}

// Choice declares a string that must be one of choices.
func (f *Flags) Choice(into *string, name, usage string, choices ...string) {
	list := strings.Join(choices, ", ")
	f.Var(value{"string", func() string { return *into }, func(text string) error {
		if !slices.Contains(choices, text) {
			return errors.New("must be one of " + list)
		}
		*into = text
		return nil
	}}, name, usage+": "+list)
}

// Number declares a whole number within bounds.
func Number[N int | int64](f *Flags, into *N, name, usage string, least, most N) {
	f.Var(value{"int", func() string { return fmt.Sprint(*into) }, func(text string) error {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < int64(least) || n > int64(most) {
			return fmt.Errorf("must be a whole number from %d to %d", least, most)
		}
		*into = N(n)
		return nil
	}}, name, usage)
}

// Duration returns the value of a flag that takes a duration as events write it.
func Duration(into *time.Duration, least time.Duration) pflag.Value {
	return value{"duration", func() string { return events.Duration(*into).String() }, func(text string) error {
		d, err := config.ParseDuration(text)
		if err != nil {
			return err
		}
		if d < least {
			return fmt.Errorf("must be at least %s", least)
		}
		*into = d
		return nil
	}}
}

type value struct {
	kind string
	get  func() string
	set  func(string) error
}

func (v value) Type() string          { return v.kind }
func (v value) String() string        { return v.get() }
func (v value) Set(text string) error { return v.set(text) }

// Setting names a flag and its variable, for an error message.
func Setting(flag string) string { return fmt.Sprintf("--%s (%s)", flag, variable(flag)) }

func variable(flag string) string {
	return "LULLWAKE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// parse reads the flags, then the variables of those not given, and reports every bad value.
func (f *Flags) parse(args []string, getenv func(string) string) error {
	var problems []error
	if err := f.ParseAll(args, func(flag *pflag.Flag, text string) error {
		flag.Changed = true
		if err := flag.Value.Set(text); err != nil {
			problems = append(problems, fmt.Errorf("--%s=%q: %w", flag.Name, text, err))
		}
		return nil
	}); err != nil {
		return err
	}
	if f.NArg() > 0 {
		problems = append(problems, fmt.Errorf("%s takes only flags, no other arguments", f.Name()))
	}
	f.VisitAll(func(flag *pflag.Flag) {
		if text := getenv(variable(flag.Name)); text != "" && !flag.Changed {
			if err := flag.Value.Set(text); err != nil {
				problems = append(problems, fmt.Errorf("%s=%q: %w", variable(flag.Name), text, err))
			}
		}
	})
	for _, check := range f.checks {
		problems = append(problems, check())
	}
	return errors.Join(problems...)
}

func (f *Flags) usage() string {
	return fmt.Sprintf("Usage: %s [flags]\n\n%s\nEach flag is also a variable: --log-level is %s. A flag wins over its variable.\n",
		f.Name(), f.FlagUsagesWrapped(110), variable("log-level"))
}
