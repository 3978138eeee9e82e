package lifecycle

import (
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// apply is a switch because Temporal's determinism checker does not follow an interface's methods.
func (m *machine) apply(in signals.Input) {
	switch in := in.(type) {
	case signals.Doorbell:
		m.Log.ring(in)
	case signals.Observed:
		m.observed(sandbox.Status(in))
	case signals.Cancelled:
		m.Cancelled = true
	case signals.Yield:
		m.Yielding = true
	case signals.Nudged:
		m.nudged(in)
	case signals.TaskDone:
		m.taskDone(in)
	case signals.TaskFailed:
		m.taskFailed(in)
	}
}
