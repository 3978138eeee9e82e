package lifecycle

import "github.com/lullwake/lullwake/internal/session/signals"

// A session that is to sleep as a snapshot begins its suspend with a Stow task. If that takes one,
// the record has no workspace from then on, and Suspend deletes the sandbox.

// maxStowTries keeps a snapshot that kills its worker from doing so for ever.
const maxStowTries = 3

// Stowing is how far a suspend is with its snapshot.
type Stowing struct {
	Tries int `json:"tries,omitempty"`
	// Paused says that the log is to be read first, since an event has come.
	Paused bool `json:"paused,omitempty"`
	// Obstacle is why there is to be no snapshot.
	Obstacle string `json:"obstacle,omitempty"`
}

func (m *machine) stows() bool {
	return m.Version >= 2 && m.Phase == Suspending && m.Facts.Stows && m.Stowing.Obstacle == "" && !m.Accepted
}

func (m *machine) stowed(result signals.TaskDone) {
	m.Act, m.Stowing.Obstacle = Attempts{}, result.Why.Message
	if result.Want == signals.WantCheck {
		m.Stowing.Paused, m.Log.Unread = true, true
	}
}

func (m *machine) stowFailed(failure signals.TaskFailed) {
	if m.Act = m.Act.failed(m.now); m.Stowing.Tries >= maxStowTries {
		m.Act, m.Stowing.Obstacle = Attempts{}, "its snapshot was cut short: "+failure.Message
	}
}

// stowUnlessWanted follows a read of the log. A volume is the quicker way back.
func (m *machine) stowUnlessWanted(want signals.Want) {
	if m.Stowing.Paused = false; m.stows() && want == signals.WantSandbox {
		m.Stowing.Obstacle = "an event is waiting to wake it"
	}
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
