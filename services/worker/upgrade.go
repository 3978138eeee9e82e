package worker

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/lullwake/lullwake/internal/session/lifecycle"
	"github.com/lullwake/lullwake/internal/session/signals"
)

// upgrade returns the state to continue with, if the run is of an earlier version and can end in
// this very step. A worker of that version therefore never meets a history that it would misread.
func (r *run) upgrade() (_ lifecycle.State, now bool) {
	if r.state.Version == lifecycle.Version {
		return r.state, false
	}
	next, effects := lifecycle.Step(r.state, workflow.Now(r.ctx), append(r.inputs, signals.Yield{})...)
	// A step that is replayed goes as it went. The answer is remembered by name, so each step has its own.
	change := fmt.Sprintf("v%d-at-%d", lifecycle.Version, r.steps)
	return next, effects.Continue && workflow.GetVersion(r.ctx, change, workflow.DefaultVersion, 1) == 1
}
