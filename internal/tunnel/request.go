// Package tunnel carries ports and terminals from a client, through a worker, to a runner.
//
// Each hop is a [Stream]. Package bus runs one over NATS, a [Link] runs many over a connection to
// a runner, and the worker joins the two with [Splice].
package tunnel

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	// Magic starts a connection to a runner that is to carry a [Link].
	Magic = "lulltunl"
	// Version is that of the frames and requests, which clients and awake runners of the release
	// before also speak.
	Version = 1
	// MaxPerSession is how many tunnels a session may have open.
	MaxPerSession = 128
	// MaxWait is the longest that a request may wait for its port.
	MaxWait = time.Minute

	maxName    = 64
	maxMessage = 512
)

// Request is what a client asks for: a port, a terminal or the metrics.
type Request struct {
	Version int `json:"version"`
	Port    int `json:"port,omitempty"`
	// Wait is how long the port has to start listening.
	Wait     time.Duration `json:"wait,omitempty"`
	Terminal *Terminal     `json:"terminal,omitempty"`
	// OpenedAt, if set, is that of the only life of the session that may be reached.
	OpenedAt time.Time `json:"openedAt,omitzero"`
	// Metrics asks for the runner's samples, as JSON. It is no use of the session.
	Metrics bool `json:"metrics,omitempty"`
	// Wide says that its sender takes large frames. Each hop sets it.
	Wide bool `json:"wide,omitempty"`
}

// Terminal asks for the terminal of a name, which is started if there is none.
type Terminal struct {
	Name string `json:"name"`
	// Holder is the same each time that one client attaches. Another takes the terminal over.
	Holder string `json:"holder"`
	// Resume asks only for a terminal that Holder still has. Offset is how much output it has had.
	Resume bool   `json:"resume,omitempty"`
	Offset uint64 `json:"offset,omitempty"`
	// Keep lets the terminal go on with no client, for as long as the pod does.
	Keep bool `json:"keep,omitempty"`
	Size Size `json:"size,omitzero"`

	// Argv is empty for a shell.
	Argv []string          `json:"argv,omitempty"`
	Env  map[string]string `json:"env,omitempty"`
	Dir  string            `json:"dir,omitempty"`
}

// Size is that of a terminal, in characters.
type Size struct {
	Rows uint16 `json:"rows"`
	Cols uint16 `json:"cols"`
}

// Order is a request as a worker hands it to a runner, which checks that it is the one meant.
type Order struct {
	Request
	Owner  string `json:"owner"`
	PodUID string `json:"podUid"`
}

// Validate returns an [Error] for a request that cannot be served.
func (r Request) Validate() error {
	switch {
	case r.Version != Version:
		return Errorf(Invalid, "the tunnel protocol's version is %d here, not %d", Version, r.Version)
	case r.Metrics && (r.Port != 0 || r.Terminal != nil || r.Wait != 0):
		return Errorf(Invalid, "a tunnel for the metrics is for nothing else")
	case r.Metrics:
		return nil
	case r.Terminal == nil && (r.Port < 1 || r.Port > 65535):
		return Errorf(Invalid, "the port must be from 1 to 65535, not %d", r.Port)
	case r.Wait < 0 || r.Wait > MaxWait:
		return Errorf(Invalid, "the wait for a port must be from 0 to %s, not %s", MaxWait, r.Wait)
	case r.Terminal == nil:
		return nil
	case r.Port != 0:
		return Errorf(Invalid, "a tunnel is to a port or a terminal, not both")
	case !IsName(r.Terminal.Name):
		return Errorf(Invalid, "the terminal's name %.80q must be 1 to %d of A-Z a-z 0-9 _ -", r.Terminal.Name, maxName)
	case !IsName(r.Terminal.Holder):
		return Errorf(Invalid, "the terminal's holder must be 1 to %d of A-Z a-z 0-9 _ -", maxName)
	}
	return nil
}

// IsName reports whether s is short, and safe in a subject or on a screen.
func IsName(s string) bool {
	const allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
	return s != "" && len(s) <= maxName && strings.Trim(s, allowed) == ""
}

// Code says why a tunnel was refused or ended.
type Code string

// The codes that a worker gives, from the session's record.
const (
	NotFound Code = "not_found"
	Closed   Code = "closed"
	// Asleep has the session's state as its message.
	Asleep Code = "asleep"
)

// The codes that a runner may give too.
const (
	// Broken is a fault on the way, so a new tunnel may do better.
	Broken       Code = "broken"
	Invalid      Code = "invalid"
	TooMany      Code = "too_many"
	Denied       Code = "denied"
	NotListening Code = "not_listening"
	CannotStart  Code = "cannot_start"
	NoTerminal   Code = "no_terminal"
	Taken        Code = "taken"
)

// Error is why a tunnel was refused or ended.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error whose message is cut to fit a frame.
func Errorf(code Code, format string, args ...any) *Error {
	message := fmt.Sprintf(format, args...)
	return &Error{Code: code, Message: strings.ToValidUTF8(message[:min(len(message), maxMessage)], "")}
}

// CodeOf returns Broken for an error that has no code.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return Broken
}

func violation(format string, args ...any) error {
	return Errorf(Broken, "the other end broke the tunnel protocol: %s", fmt.Sprintf(format, args...))
}
