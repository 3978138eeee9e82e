package lifecycle

import (
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// A session that is to sleep as a snapshot begins its suspend with a Stow task. If that takes one,
// the record has no workspace from then on, and Suspend deletes the sandbox.

const (
	// maxStowFailures keeps a snapshot that kills its worker from doing so for ever.
	maxStowFailures = 3
	// maxStowPauses keeps events that wake nothing from putting it off for ever.
	maxStowPauses = 3
)

// Stowing is how far a suspend is with its snapshot.
type Stowing struct {
	Failures int `json:"failures,omitempty"`
	Pauses   int `json:"pauses,omitempty"`
	// Paused says that the log is to be read first, since an event has come.
	Paused bool `json:"paused,omitempty"`
	// Over says that no Stow is to follow, and Obstacle why there is no snapshot.
	Over     bool   `json:"over,omitempty"`
	Obstacle string `json:"obstacle,omitempty"`
}

func (m *machine) stows() bool {
	return m.Version >= 2 && m.Phase == Suspending && m.Facts.Stows && !m.Stowing.Over && !m.Accepted
}

func (m *machine) endStowing(obstacle string) {
	m.Act, m.Stowing = Attempts{}, Stowing{Over: true, Obstacle: obstacle}
}

func (m *machine) stowed(result signals.TaskDone) {
	if result.Want != signals.WantCheck {
		m.endStowing(result.Why.Message)
		return
	}
	m.Act, m.Stowing.Paused, m.Log.Unread = Attempts{}, true, true
	m.Stowing.Pauses++
}

func (m *machine) stowFailed(failure signals.TaskFailed) {
	m.Act = m.Act.failed(m.now)
	if m.Stowing.Failures++; m.Stowing.Failures >= maxStowFailures {
		m.endStowing("its snapshot was cut short: " + failure.Message)
	}
}

// stowUnlessWanted follows a read of the log. A volume is the quicker way back.
func (m *machine) stowUnlessWanted(result signals.TaskDone) {
	switch m.Stowing.Paused = false; {
	case !m.stows():
	case result.Wakes:
		m.endStowing("an event is waiting to wake it")
	case !result.Drained:
		// It waits for the suspend, so there would be no end to making way for it.
		m.Stowing.Pauses = maxStowPauses
	}
}

// outlives reports whether a status is that of a sandbox which the suspend is to delete, and which is still there.
func (m *machine) outlives(status sandbox.Status) bool {
	return m.Phase == Suspending && m.Facts.Sheds && status.Phase != sandbox.PhaseAbsent
}

// whyAsleep adds to the reason for a suspend why it has kept its volume.
func (m *machine) whyAsleep() signals.Why {
	why := m.Why
	if obstacle := m.Stowing.Obstacle; obstacle != "" && m.Facts.Workspace != "" {
		if why.Message != "" {
			why.Message += "; "
		}
		why.Message += "it sleeps on its volume, because " + obstacle
	}
	return why
}
