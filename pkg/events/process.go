package events

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// The reasons for which a [ProcessInput] fails, besides those of a [Cancel].
const (
	// ReasonInputClosed says that a command takes no input: it never did, or that has been closed.
	ReasonInputClosed = "input_closed"
	// ReasonWrongOffset says that the input would leave a gap, or end before what has been written.
	ReasonWrongOffset = "wrong_offset"
)

// TTY is the size of a terminal, in characters.
type TTY struct {
	Rows int64 `json:"rows"`
	Cols int64 `json:"cols"`
}

// ProcessInput writes to the input of a command that has StdinOpen or a TTY. It is held while that
// is queued, and answered once all of it has been written.
type ProcessInput struct {
	// ID and Source are the command's. Source defaults to the source of this event.
	ID     string `json:"id"`
	Source string `json:"source,omitempty"`
	// Digest, if set, is the command's [Cause.Digest], and keeps the input from another that has its id.
	Digest string `json:"digest,omitempty"`
	// Content may be left out.
	Content
	// Offset, if set, counts the bytes of earlier such events. Those that the command has had are
	// skipped, and if any before them are missing, nothing is written.
	Offset *int64 `json:"offset,omitempty"`
	// Close ends the input after the content. On a terminal it is Ctrl-D.
	Close bool `json:"close,omitempty"`
	// TTY resizes the command's terminal before the content.
	TTY *TTY `json:"tty,omitempty"`
}

// ProcessSignal sends a signal to a command's process group. It is held while that is queued.
type ProcessSignal struct {
	// ID and Source are the command's. Source defaults to the source of this event.
	ID     string `json:"id"`
	Source string `json:"source,omitempty"`
	// Digest, if set, is the command's [Cause.Digest], and keeps this from another that has its id.
	Digest string `json:"digest,omitempty"`
	// Signal is a name such as INT or SIGINT.
	Signal string `json:"signal"`
}

// ProcessList lists what the runner has started and still runs. With an ID, it waits for that
// command to start, and lists it alone.
type ProcessList struct {
	ID string `json:"id,omitempty"`
	// Source defaults to the source of this event.
	Source string `json:"source,omitempty"`
	// Digest, if set, is the command's [Cause.Digest], and keeps this from another that has its id.
	Digest string `json:"digest,omitempty"`
	// Env adds each command's own variables, which are then stored with the result.
	Env bool `json:"env,omitempty"`
}

// The kinds of [Process].
const (
	ProcessCommand     = "command"
	ProcessInterpreter = "interpreter"
	ProcessHarness     = "harness"
	ProcessServer      = "server"
	ProcessTerminal    = "terminal"
)

// Process is a program that the runner has started. What that starts in turn is not listed.
type Process struct {
	// ID and Source are those of the event that started it. If none did, they are its name and the session's source.
	ID     string `json:"id"`
	Source string `json:"source"`
	Kind   string `json:"kind"`
	PID    int    `json:"pid"`
	// Command is Args as one line. Both are cut if they are very long.
	Command   string    `json:"command"`
	Args      []string  `json:"args,omitempty"`
	Cwd       string    `json:"cwd"`
	StartedAt time.Time `json:"startedAt"`
	// Tag and Env are those of its [Exec]. Env is there only if it was asked for.
	Tag string            `json:"tag,omitempty"`
	Env map[string]string `json:"env,omitempty"`
	// TTY says that it runs on a terminal.
	TTY bool `json:"tty,omitempty"`
	// Interpreter is set for that kind.
	Interpreter
}

// signalNames are those that mean the same on every system.
var signalNames = []string{"HUP", "INT", "QUIT", "ABRT", "KILL", "USR1", "USR2", "PIPE", "ALRM", "TERM", "CONT", "STOP", "TSTP", "WINCH"}

func (*ProcessInput) Type() string  { return TypeProcessInput }
func (*ProcessSignal) Type() string { return TypeProcessSignal }
func (*ProcessList) Type() string   { return TypeProcessList }

// naming is a request that is about the work of another event.
type naming interface{ target() (source, id *string) }

func (r *Cancel) target() (source, id *string)        { return &r.Source, &r.ID }
func (r *ProcessInput) target() (source, id *string)  { return &r.Source, &r.ID }
func (r *ProcessSignal) target() (source, id *string) { return &r.Source, &r.ID }
func (r *ProcessList) target() (source, id *string)   { return &r.Source, &r.ID }

// TargetOf names the event whose work a request is about. The id is empty if there is none.
func TargetOf(request Request) (source, id string) {
	if r, ok := request.(naming); ok {
		source, id := r.target()
		return *source, *id
	}
	return "", ""
}

// MayMean reports whether a request that names work by its id may mean the event with a digest.
func MayMean(request Request, digest string) bool {
	var meant string
	switch r := request.(type) {
	case *Cancel:
		meant = r.Digest
	case *ProcessInput:
		meant = r.Digest
	case *ProcessSignal:
		meant = r.Digest
	case *ProcessList:
		meant = r.Digest
	}
	return meant == "" || meant == digest
}

func checkTarget(source, id string) error {
	return cmp.Or(named("id", checkAttributeText(id)), named("source", checkAttributeText(source)))
}

func (r *ProcessInput) validate() error {
	if r.Offset != nil && *r.Offset < 0 {
		return fmt.Errorf("offset %w", errNegative)
	}
	return cmp.Or(checkTarget(r.Source, r.ID), checkGiven("id", r.ID), r.check(), r.TTY.validate())
}

func (r *ProcessSignal) validate() error {
	if !slices.Contains(signalNames, strings.TrimPrefix(r.Signal, "SIG")) {
		return fmt.Errorf("signal must be one of %s, not %s", strings.Join(signalNames, ", "), quote(r.Signal))
	}
	return cmp.Or(checkTarget(r.Source, r.ID), checkGiven("id", r.ID))
}

func (r *ProcessList) validate() error { return checkTarget(r.Source, r.ID) }

func (t *TTY) validate() error {
	if t != nil && (min(t.Rows, t.Cols) < 1 || max(t.Rows, t.Cols) > math.MaxUint16) {
		return fmt.Errorf("tty.rows and tty.cols must be from 1 to %d", math.MaxUint16)
	}
	return nil
}
