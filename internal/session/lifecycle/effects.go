package lifecycle

import (
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
)

// Effects is what the caller of [Step] has to do.
type Effects struct {
	// Task is to be started, and its end reported as [signals.TaskDone] or [signals.TaskFailed].
	Task *signals.Task
	// Nudge is to be sent to the Serve task in flight, and the reply reported as [signals.Nudged].
	Nudge *signals.Nudge
	// WakeAt is when to step again, inputs or none. It replaces the time given before; zero is never.
	WakeAt time.Time
	// Continue says to go on in a new run with the returned State.
	Continue bool
	// Done says that the session is closed and its log is read to the end.
	Done bool
}
