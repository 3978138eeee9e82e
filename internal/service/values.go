package service

import (
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/events"
)

// Choice is the value of a flag that takes one of choices.
func Choice(into *string, choices ...string) pflag.Value {
	return value{strings.Join(choices, "|"), func() string { return *into }, func(text string) error {
		if !slices.Contains(choices, text) {
			return fmt.Errorf("must be one of %s", strings.Join(choices, ", "))
		}
		*into = text
		return nil
	}}
}

// Number is the value of a flag that takes a whole number within bounds.
func Number[N int | int64](into *N, least, most N) pflag.Value {
	return value{"int", func() string { return fmt.Sprint(*into) }, func(text string) error {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < int64(least) || n > int64(most) {
			return fmt.Errorf("must be a whole number from %d to %d", least, most)
		}
		*into = N(n)
		return nil
	}}
}

// Size is the value of a flag that takes a number of bytes, such as 8Gi.
func Size(into *int64, least int64) pflag.Value {
	return value{"size", func() string { return fmt.Sprint(*into) }, func(text string) error {
		n, err := catalog.ParseSize(text)
		if err == nil && n < least {
			return fmt.Errorf("must be at least %dMi", least>>20)
		}
		*into = n
		return err
	}}
}

// Duration is the value of a flag that takes a duration as events write it.
func Duration(into *time.Duration, least time.Duration) pflag.Value {
	return DurationWithin(into, least, math.MaxInt64)
}

// DurationWithin is [Duration] with an upper bound.
func DurationWithin(into *time.Duration, least, most time.Duration) pflag.Value {
	return value{"duration", func() string { return events.Duration(*into).String() }, func(text string) error {
		d, err := catalog.ParseDuration(text)
		if err != nil {
			return err
		}
		if d < least {
			return fmt.Errorf("must be at least %s", least)
		}
		if d > most {
			return fmt.Errorf("must be at most %s", events.Duration(most))
		}
		*into = d
		return nil
	}}
}

// Origin is the value of a flag that takes a URL with this scheme, a host and nothing more.
func Origin(into *url.URL, scheme string) pflag.Value {
	return value{"url", into.String, func(text string) error {
		u, err := url.Parse(text)
		if err != nil || u.Hostname() == "" || strings.TrimSuffix(text, "/") != scheme+"://"+u.Host {
			return fmt.Errorf("must be like %s://HOST:PORT", scheme)
		}
		*into = url.URL{Scheme: scheme, Host: u.Host}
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
