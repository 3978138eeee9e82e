package lifecycle

import (
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Serve freezes the runner and records the doze, so that no port or doorbell goes by a record that
// lags. From then on the session has one timer, and whatever needs its runner takes a Serve task.

// shrinkAfter spares the cluster a doze that ends at once.
const shrinkAfter = time.Second

// planDoze comes before a dozer's next task is chosen.
func (m *machine) planDoze() {
	m.Doubt = m.Doubt || m.Stirred
	if at := m.Facts.SuspendAt; !at.IsZero() && m.due(at) {
		// Only the log's reader can tell that no event is waiting to wake it.
		m.Log.Unread = true
	}
	if m.Facts.Frozen && m.closeDue() != nil {
		m.reachDozer()
	}
}

// needsRunner reports whether what a dozer's Triage wants is for a Serve task to do: a thaw, or the
// cancelling of frozen work.
func (m *machine) needsRunner(want signals.Want) bool {
	return m.Phase == Dozing && (want == signals.WantSandbox || want != "" && m.Facts.Frozen)
}

// thawing reports whether a dozer is waiting for such a task.
func (m *machine) thawing() bool { return m.Phase == Awake && m.Facts.State == events.StateDozing }

// shaken reports whether a status shows that a dozer's processes may be gone.
func (m *machine) shaken(status sandbox.Status) bool {
	return status.Phase != sandbox.PhaseReady || status.PodUID != m.Facts.Pod || status.Restarts > m.Sandbox.Restarts
}
