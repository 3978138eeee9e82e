package inbox

import (
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// MayServe reports whether a Triage that wants a sandbox, and has its slot, may look for one at hand.
func (in *Inbox) MayServe() bool {
	switch r := in.record; r.Change.State {
	case "", events.StateClosed, events.StateSuspended:
		return r.Task.MayServe && r.Workspace == ""
	case events.StateDozing:
		return r.Task.MayServe && r.Task.Sandbox.PodUID == r.Pod
	}
	return false
}

// ServeOn makes a Serve task of such a Triage, for a sandbox that is ready.
func (in *Inbox) ServeOn(now time.Time, status sandbox.Status) {
	r := in.record
	r.Task.Kind, r.Task.Sandbox, in.serving, in.done = signals.Serve, status, true, nil
	r.Task.IdleTimeout, r.Task.CloseAt = r.IdleTimeout, r.LifetimeEnd()
	switch {
	case r.Stowed:
		r.Announce(now, events.StateResuming, signals.Why{})
	case !r.Dozes():
		r.Announce(now, events.StateStarting, signals.Why{})
	}
}
