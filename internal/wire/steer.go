package wire

import (
	"fmt"

	"github.com/lullwake/lullwake/pkg/events"
)

// SteerOp is what to do with running processes.
type SteerOp string

// The ways to steer.
const (
	SteerInput  SteerOp = "input"
	SteerSignal SteerOp = "signal"
	SteerList   SteerOp = "list"
)

// Steer is work on processes that run already. It takes version 2.
type Steer struct {
	Op SteerOp `json:"op"`
	// Target is the key of a command. A list without one is of everything.
	Target string `json:"target,omitempty"`

	// Data is the input, unless Uploaded says that it was sent ahead under Work.Key. Input ends once
	// all of it is written, and a command must be given no more until then.
	Data     []byte      `json:"-"`
	Uploaded bool        `json:"uploaded,omitempty"`
	Offset   *int64      `json:"offset,omitempty"`
	Close    bool        `json:"close,omitempty"`
	TTY      *events.TTY `json:"tty,omitempty"`

	// Signal is a name, with or without SIG.
	Signal string `json:"signal,omitempty"`
	// Env has a list show each command's own variables.
	Env bool `json:"env,omitempty"`
	// Source is what a list gives for a process that no event started.
	Source string `json:"source,omitempty"`
}

// Table is the part of an Outcome that a list has.
type Table struct {
	Processes []events.Process `json:"processes"`
	// Truncated says that there were more than fit in an item.
	Truncated bool `json:"truncated,omitempty"`
}

// CostOf is an upper bound on the bytes that p takes in a JSON event. [MaxListing] bounds their sum.
func CostOf(p events.Process) int {
	const otherFields = 250
	cost := otherFields + escapedSize(p.ID+p.Source+p.Kind+p.Command+p.Cwd+p.Language+p.Context+p.Tag) + pairsSize(p.Env)
	for _, arg := range p.Args {
		cost += escapedSize(arg) + len(`"",`)
	}
	return cost
}

func (t *Table) validate() error {
	cost := 0
	for _, p := range t.Processes {
		switch cost += CostOf(p); {
		case cost > MaxListing:
			return fmt.Errorf("a table of more than %d bytes", MaxListing)
		case p.PID < 1 || !isCode(p.Kind):
			return fmt.Errorf("a process of kind %.40q with the pid %d", p.Kind, p.PID)
		case !fitsRFC3339(p.StartedAt):
			return fmt.Errorf("process %d with a time that RFC 3339 cannot express", p.PID)
		}
	}
	return nil
}
