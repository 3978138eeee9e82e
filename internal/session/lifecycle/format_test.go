package lifecycle

import (
	"testing"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/testkit/fixture"
)

// All of these are in histories.
func TestStoredFormats(t *testing.T) {
	fixture.JSON[State](t, Version, "state")
	fixture.JSON[signals.Doorbell](t, Version, "doorbell", ".last")
	fixture.JSON[signals.Observed](t, Version, "observed")
	fixture.JSON[signals.Task](t, Version, "task")
	fixture.JSON[signals.TaskDone](t, Version, "task_done")
	fixture.JSON[signals.Nudge](t, Version, "nudge")
	fixture.JSON[signals.Nudged](t, Version, "nudged")
	fixture.JSONSince[signals.Serving](t, 2, Version, "serving")
}
