package lifecycle

import (
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// A Triage that finds a sandbox at hand may go on as Serve, which spares a wake all its other
// tasks. That is only a short cut: after any failure, the session goes the long way.

// mayServe reports whether the next Triage has leave to.
func (m *machine) mayServe() bool {
	if m.Version < 2 || m.Notice != nil || m.Log.Retry.Failures > 0 {
		return false
	}
	return m.Phase == Loading || m.Phase == Closed || m.Phase == Asleep && m.Facts.Workspace == "" || m.Phase == Dozing && !m.Doubt
}

// serving makes a Serve of the task in flight, unless that is known already or it is another.
func (m *machine) serving(news signals.Serving) {
	if m.Task == nil || m.Task.Fence != news.Fence || m.Task.Kind != signals.Triage {
		return
	}
	task := *m.Task
	task.Kind = signals.Serve
	m.Task, m.Facts, m.Evict = &task, news.Facts, nil
	m.becomeAwake(news.Sandbox)
	if m.Facts.IdleTimeout > 0 {
		m.IdleAt = task.PlannedAt.Add(m.Facts.IdleTimeout)
	}
}

// loseTrack follows a Triage that had leave and failed. Only the record knows how far it got.
func (m *machine) loseTrack() {
	m.enter(Loading, signals.Why{})
	m.Sandbox = sandbox.Status{}
}
