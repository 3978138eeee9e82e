package session

import (
	"testing"

	"github.com/lullwake/lullwake/internal/fixture"
)

// All of these are in histories.
func TestStoredFormats(t *testing.T) {
	fixture.JSON[State](t, Version, "state")
	fixture.JSON[Doorbell](t, Version, "doorbell")
	fixture.JSON[Observed](t, Version, "observed")
	fixture.JSON[Task](t, Version, "task")
	fixture.JSON[TaskDone](t, Version, "task_done")
	fixture.JSON[Nudge](t, Version, "nudge")
	fixture.JSON[Nudged](t, Version, "nudged")
}
