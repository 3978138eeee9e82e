// Package policy is a profile's tool policy: what its sessions' events may ask of the runner.
package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Policy has a rule for each tool. The zero value allows everything.
type Policy struct {
	// Exec has command patterns, Read and Write path patterns, and Ports numbers and ranges.
	// Terminals has none.
	Exec      Rule `json:"exec,omitzero"`
	Read      Rule `json:"read,omitzero"`
	Write     Rule `json:"write,omitzero"`
	Terminals Rule `json:"terminals,omitzero"`
	Ports     Rule `json:"ports,omitzero"`
}

// Rule allows what matches no Deny pattern and, if there are Allow patterns, one of those.
type Rule struct {
	// Off denies everything.
	Off   bool     `json:"off,omitempty"`
	Allow []string `json:"allow,omitempty"`
	Deny  []string `json:"deny,omitempty"`
}

func (r Rule) restricts() bool { return r.Off || len(r.Allow) > 0 || len(r.Deny) > 0 }

// Denial is a refusal by the policy. Its text names the rule.
type Denial string

func (d Denial) Error() string { return string(d) }

func denyf(format string, args ...any) error { return Denial(fmt.Sprintf(format, args...)) }

// judge applies the rule of a tool to a subject, given how its patterns match.
func (r Rule) judge(tool, subject string, denies, allows func(pattern string) bool) error {
	if r.Off {
		return denyf("%s is denied by the profile's tools.%s", subject, tool)
	}
	if i := slices.IndexFunc(r.Deny, denies); i >= 0 {
		return denyf("%s is denied by %q in the profile's tools.%s.deny", subject, r.Deny[i], tool)
	}
	if len(r.Allow) > 0 && !slices.ContainsFunc(r.Allow, allows) {
		return denyf("%s is denied: it matches nothing in the profile's tools.%s.allow", subject, tool)
	}
	return nil
}

// Restricts reports whether the policy denies anything.
func (p Policy) Restricts() bool {
	return p.Exec.restricts() || p.Read.restricts() || p.Write.restricts() || p.Terminals.restricts() || p.Ports.restricts()
}

// HoldsPaths reports whether there are path rules, and no command to get round them.
func (p Policy) HoldsPaths() bool { return p.Exec.Off && (p.Read.restricts() || p.Write.restricts()) }

// Validate names the first pattern that is malformed.
func (p Policy) Validate() error {
	return cmp.Or(
		p.Exec.validate(validateCommand),
		p.Read.validate(validatePath),
		p.Write.validate(validatePath),
		p.Terminals.validate(func(string) error { return errors.New("has no place: terminals are either allow or deny") }),
		p.Ports.validate(func(pattern string) error { _, _, err := portRange(pattern); return err }),
	)
}

func (r Rule) validate(check func(pattern string) error) error {
	for _, pattern := range slices.Concat(r.Allow, r.Deny) {
		if strings.TrimSpace(pattern) == "" {
			return errors.New("a pattern is empty")
		}
		if err := check(pattern); err != nil {
			return fmt.Errorf("%.200q %w", pattern, err)
		}
	}
	return nil
}
