package service

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// Flags is a service's settings. Each flag can also be given as a LULLWAKE_* variable.
type Flags struct {
	*pflag.FlagSet
	checks []func() error
}

// NewFlags returns a set with no flags. [Main] makes a service's own.
func NewFlags(program string) *Flags {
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

// Listen declares an address to serve on. Its default is *into.
func (f *Flags) Listen(into *string, name, usage string) {
	f.StringVar(into, name, *into, usage)
	f.Check(func() error {
		_, port, err := net.SplitHostPort(*into)
		if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
			return fmt.Errorf("%s must be host:port or :port", Setting(name))
		}
		return nil
	})
}

// checkPair requires two flags to be given together, and then runs check.
func (f *Flags) checkPair(first, second string, check func() error) {
	f.Check(func() error {
		given := f.Lookup(first).Value.String() != ""
		if given != (f.Lookup(second).Value.String() != "") {
			return fmt.Errorf("give both %s and %s, or neither", Setting(first), Setting(second))
		}
		if !given {
			return nil
		}
		if err := check(); err != nil {
			return fmt.Errorf("%s and %s: %w", Setting(first), Setting(second), err)
		}
		return nil
	})
}

// File declares a flag for an optional file, which check must accept.
func (f *Flags) File(into *string, name, usage string, check func() error) {
	f.StringVar(into, name, "", usage)
	f.Check(func() error {
		if *into == "" {
			return nil
		}
		if err := check(); err != nil {
			return fmt.Errorf("%s: %w", Setting(name), err)
		}
		return nil
	})
}

const minSecretSize = 32

// Secrets declares a flag for an optional file with a signing secret on each line.
func (f *Flags) Secrets(into *[]string, name, usage string) {
	var path string
	f.File(&path, name, usage, func() error {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		for line := range strings.Lines(string(content)) {
			switch line = strings.TrimSpace(line); {
			case len(line) >= minSecretSize:
				*into = append(*into, line)
			case line != "":
				return fmt.Errorf("each line must have at least %d characters; openssl rand -hex 32 makes one", minSecretSize)
			}
		}
		if *into == nil {
			return errors.New("the file is empty")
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
	return errors.Join(append(problems, f.Resolve(getenv))...)
}

// Resolve reads the variables of the flags that were not given, and runs the checks.
// It is for a program that parses its own command line.
func (f *Flags) Resolve(getenv func(string) string) error {
	var problems []error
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
