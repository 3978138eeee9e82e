package service

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"
)

// Flags is a service's settings. Each flag can also be given as a LULLWAKE_* variable.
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

// Required declares a string that must not be empty. Its default is *into.
func (f *Flags) Required(into *string, name, usage string) {
	f.StringVar(into, name, *into, usage)
	f.Check(func() error {
		if *into == "" {
			return fmt.Errorf("%s must not be empty", Setting(name))
		}
		return nil
	})
}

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
