package events

import (
	"cmp"
	"fmt"
	"strings"
)

// The JetStream streams that hold events.
const (
	InStream   = "LULLWAKE_IN"
	OutStream  = "LULLWAKE_OUT"
	DeadStream = "LULLWAKE_DEAD"
)

// The prefixes of their subjects. Each is followed by <tenant>.<session>.
const (
	InPrefix      = "lullwake.in."
	ControlPrefix = "lullwake.ctl."
	OutPrefix     = "lullwake.out."
	DeadPrefix    = "lullwake.dead."
)

// ErrorHeader is the header of a dead letter that holds its cause.
const ErrorHeader = "Lullwake-Error"

// Kind is the last token of an output subject.
type Kind string

// The kinds of output.
const (
	KindState  Kind = "state"
	KindOutput Kind = "output"
	KindResult Kind = "result"
	KindAgent  Kind = "agent"
)

// Address names a session. Validate one before using its subjects.
type Address struct {
	Tenant  string `json:"tenant"`
	Session string `json:"session"`
}

// ParseSubject returns the session that an input or control subject belongs to.
func ParseSubject(subject string) (Address, error) {
	rest, ok := strings.CutPrefix(subject, InPrefix)
	if !ok {
		rest, ok = strings.CutPrefix(subject, ControlPrefix)
	}
	if !ok || strings.Count(rest, ".") != 1 {
		return Address{}, fmt.Errorf("subject %s is not of the form %s<tenant>.<session>", quote(subject), InPrefix)
	}
	var a Address
	a.Tenant, a.Session, _ = strings.Cut(rest, ".")
	if err := a.Validate(); err != nil {
		return Address{}, err
	}
	return a, nil
}

// Validate checks that tenant and session are each 1 to 128 of A-Z, a-z, 0-9, _ and -.
func (a Address) Validate() error {
	return cmp.Or(checkName("tenant", a.Tenant), checkName("session", a.Session))
}

func (a Address) String() string { return a.Tenant + "/" + a.Session }

// Source is the source attribute of the events that the session emits.
func (a Address) Source() string { return "/lullwake/" + a.String() }

// InSubject takes the session's events.
func (a Address) InSubject() string { return InPrefix + a.tokens() }

// ControlSubject takes a cancel, or a forced suspend or close, even when the input is full.
func (a Address) ControlSubject() string { return ControlPrefix + a.tokens() }

// OutSubject carries one kind of the session's output.
func (a Address) OutSubject(k Kind) string { return OutPrefix + a.tokens() + "." + string(k) }

// OutFilter matches all of the session's output subjects.
func (a Address) OutFilter() string { return a.OutSubject("*") }

// DeadSubject carries the unusable messages that were sent to the session.
func (a Address) DeadSubject() string { return DeadPrefix + a.tokens() }

func (a Address) tokens() string { return a.Tenant + "." + a.Session }

// ObjectBucket is the name of the JetStream object store that holds a tenant's large files.
func ObjectBucket(tenant string) string { return "LULLWAKE_OBJ_" + tenant }

func checkName(what, name string) error {
	if len(name) > maxNameSize || !madeOf(name, letters+digits+"_-") {
		return fmt.Errorf("%s %s must be 1 to %d of A-Z a-z 0-9 _ -", what, quote(name), maxNameSize)
	}
	return nil
}
