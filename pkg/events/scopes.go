package events

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Scopes is a set of things that a token may do. None implies another, and the zero value allows
// nothing. In JSON it is a list of names.
type Scopes uint8

// The scopes.
const (
	// ScopeRead looks at sessions, their events and their snapshots, but not into files.
	ScopeRead Scopes = 1 << iota
	// ScopeExec runs and steers commands, code, terminals and turns.
	ScopeExec
	// ScopeFiles reads and changes files.
	ScopeFiles
	// ScopePorts reaches a sandbox's servers, and makes links to them.
	ScopePorts
	// ScopeManage decides what a session is and when it runs, and keeps its snapshots.
	ScopeManage

	AllScopes = ScopeRead | ScopeExec | ScopeFiles | ScopePorts | ScopeManage
)

var scopeNames = []string{"read", "exec", "files", "ports", "manage"}

// AttrScopes is the extension attribute that keeps a cancel to work of the scopes that it names,
// with spaces between them.
const AttrScopes = "scopes"

// ParseScopes reads a list of names. An empty list is an error, so that it is never taken for all.
func ParseScopes(names ...string) (scopes Scopes, _ error) {
	for _, name := range names {
		i := slices.Index(scopeNames, name)
		if i < 0 {
			return 0, fmt.Errorf("%s is not a scope; there are %s", quote(name), AllScopes.join(", "))
		}
		scopes |= 1 << i
	}
	if scopes == 0 {
		return 0, errors.New("the list of scopes is empty; name some of " + AllScopes.join(", "))
	}
	return scopes, nil
}

// Names lists the scopes in a fixed order.
func (s Scopes) Names() []string {
	names := []string{}
	for i, name := range scopeNames {
		if s&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

func (s Scopes) join(separator string) string { return strings.Join(s.Names(), separator) }

func (s Scopes) String() string { return s.join(" ") }

// MarshalJSON writes the names.
func (s Scopes) MarshalJSON() ([]byte, error) { return json.Marshal(s.Names()) }

// UnmarshalJSON reads names as [ParseScopes] does, and so refuses null too.
func (s *Scopes) UnmarshalJSON(text []byte) (err error) {
	var names []string
	if json.Unmarshal(text, &names) != nil {
		return errors.New(`scopes must be a list such as ["read", "exec"]`)
	}
	*s, err = ParseScopes(names...)
	return err
}

// Has reports whether s has every one of others.
func (s Scopes) Has(others Scopes) bool { return s&others == others }

// HasAny reports whether s has at least one of others.
func (s Scopes) HasAny(others Scopes) bool { return s&others != 0 }

// ScopeError is an action that was refused for want of a scope.
type ScopeError struct{ message string }

func (e *ScopeError) Error() string { return e.message }

// Need fails with a [*ScopeError] that names the action, unless s has all of needed.
func (s Scopes) Need(action string, needed Scopes) error {
	if s.Has(needed) {
		return nil
	}
	return s.refuse(action, (needed &^ s).join(" and "))
}

// NeedAny is [Scopes.Need] for an action that any one of enough allows. An action that names none
// has been forgotten, and takes every scope.
func (s Scopes) NeedAny(action string, enough Scopes) error {
	switch {
	case enough == 0:
		return s.Need(action, AllScopes)
	case s.HasAny(enough):
		return nil
	}
	return s.refuse(action, enough.join(" or "))
}

func (s Scopes) refuse(action, missing string) error {
	return &ScopeError{fmt.Sprintf("%s needs the scope %s, and the token has only [%s]", action, missing, s.join(", "))}
}

// ScopeOf returns the scopes of which any one may send a type. A type that is not Lullwake's may
// be a turn, which can do all that a command can.
func ScopeOf(eventType string) Scopes {
	if !isOwnType(eventType) {
		return ScopeExec
	}
	return TraitsOf(eventType).Scope
}

// PermitProfile judges the choice of a profile, which decides a sandbox's network and credentials.
func (s Scopes) PermitProfile(profile string) error {
	if profile == "" {
		return nil
	}
	return s.Need("naming a profile", ScopeManage)
}

// Permit judges an event. Short of every scope, one that cannot be read fails with its [*Refusal]:
// a later release might read it, and so do what nobody has judged.
func (s Scopes) Permit(in Input) error {
	if s == AllScopes {
		return nil
	}
	if enough := ScopeOf(in.Event.Type()); enough != 0 || in.Refusal == nil {
		if err := s.NeedAny("the type "+quote(shortType(in.Event.Type())), enough); err != nil {
			return err
		}
	}
	if in.Refusal != nil {
		return in.Refusal
	}
	// Variables such as BASH_ENV and LD_PRELOAD run code.
	if open, ok := in.Request.(*SessionOpen); ok && len(open.Env)+len(open.ContainerEnv) > 0 {
		return s.Need("setting a session's variables", ScopeExec)
	}
	if in.Carried != nil {
		return s.Need("giving the agent an event", ScopeExec)
	}
	return s.PermitProfile(in.Profile)
}

// MayCancel reports whether a cancel reaches work of a type. Whoever may suspend by force may cancel anything.
func (in *Input) MayCancel(eventType string) bool {
	return (AllScopes &^ in.Lacks).HasAny(ScopeManage | ScopeOf(eventType))
}
