package record

import (
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const (
	// expiryGrace is how long after the session's lifetime the cluster deletes its sandbox,
	// should Lullwake not have.
	expiryGrace = time.Hour
	// A claim that is left with an old expiry deletes the workspace. So a change is tried until the
	// cluster takes it, in every state, and several times within that grace.
	firstAmendPause = 2 * time.Second
	maxAmendPause   = expiryGrace / 6
	// clockSkew is how far the cluster's clock may be behind the worker's.
	clockSkew = 5 * time.Second
)

// Call is what a task asks of the provider.
type Call string

// The calls.
const (
	Create  Call = "create"
	Resume  Call = "resume"
	Shrink  Call = "shrink"
	Suspend Call = "suspend"
	Delete  Call = "delete"
	// Discard deletes a sandbox that was never used. [Editor.Discarded] answers it.
	Discard Call = "discard"
	// Shed is Discard for a suspend, which waits: it is answered so once the sandbox has gone.
	Shed Call = "shed"
	Get  Call = "get"
	// Amend gives the claim the session's labels and expiry.
	Amend Call = "amend"
)

// Call returns the one that the task is for, or "" if it is for none.
func (e *Editor) Call() Call {
	// A sandbox that has been used is never created again: that would be an empty workspace.
	switch kind, used := e.Task.Kind, e.Workspace != ""; {
	case kind == signals.Start && used:
		return Resume
	case kind == signals.Start:
		return Create
	case kind == signals.Shrink:
		return Shrink
	case kind == signals.Suspend && e.sheds():
		return Shed
	case kind == signals.Suspend, kind == signals.Release && used:
		return Suspend
	case kind == signals.Release:
		return Discard
	case kind == signals.Delete:
		return Delete
	case kind == signals.Observe:
		return Get
	case kind == signals.Update:
		return Amend
	}
	return ""
}

// Ref names the session's present sandbox.
func (r *Record) Ref(address events.Address) sandbox.Ref {
	return sandbox.Ref{Tenant: address.Tenant, Session: address.Session, Incarnation: r.Incarnation, Namespace: r.Namespace, Spare: r.Spare}
}

// Created takes note of the provider's answer to a [Create].
func (e *Editor) Created(status sandbox.Status) {
	lost := predates(status, e.OpenedAt) || e.Stowed && predates(status, e.ChangedAt)
	if status.Ref.Spare != "" {
		// A record names its spare before the mark, which comes as the session begins to start.
		lost = lost || e.Spare != status.Ref.Spare || predates(status, e.ChangedAt)
		// Its pod may still have a spare's labels.
		e.Spare = status.Ref.Spare
		e.SetAmended(true)
	}
	if lost {
		// Its record was lost or restored, and its files must not be discarded as those of an unused sandbox.
		e.Workspace, e.unsaved = status.UID, true
	}
}

func predates(status sandbox.Status, t time.Time) bool {
	return !status.Created.IsZero() && status.Created.Before(t.Add(-clockSkew))
}

// Discarded gives the next sandbox another name, which no late delete can hit. The one that is
// gone kept the template that it was made from, so the next may do better.
func (e *Editor) Discarded(now time.Time) {
	e.Unfit, e.OnDemand = false, e.OnDemand && e.Task.Kind != signals.Release
	e.Incarnation++
	e.Spare, e.DiscardedAt = "", now.UTC()
	e.Save()
}

// Pooled reports whether a sandbox came out of a pool and has yet to pass the bind check.
func (r *Record) Pooled(status sandbox.Status) bool {
	return status.Warm && r.Workspace == "" && !r.OnDemand
}

// TurnDown has the sandbox replaced by one made on demand.
func (e *Editor) TurnDown() { e.Unfit, e.OnDemand, e.unsaved = true, true, true }

// ExpiresAt is when the cluster is to delete the sandbox by itself, or zero.
func (r *Record) ExpiresAt() time.Time {
	if r.MaxLifetime == 0 {
		return time.Time{}
	}
	return r.LifetimeEnd().Add(expiryGrace)
}

// SetAmended says whether the claim lacks the session's present labels or lifetime.
func (e *Editor) SetAmended(amended bool) {
	e.Amended, e.AmendAt, e.AmendPause, e.unsaved = amended, time.Time{}, 0, true
}

// AmendDue reports whether it is time to try to give it them.
func (e *Editor) AmendDue(now time.Time) bool { return e.Amended && !e.Clock(now).Before(e.AmendAt) }

// AmendFailed puts off the next try. The pause is stored, as any worker may be the one to make it.
func (e *Editor) AmendFailed(now time.Time) {
	e.AmendPause = min(max(2*e.AmendPause, firstAmendPause), maxAmendPause)
	e.AmendAt, e.unsaved = e.Clock(now).UTC().Add(e.AmendPause), true
}

// NextAmend is when a session at rest is next to try, or zero.
func (r *Record) NextAmend() time.Time {
	switch {
	case !r.Amended || !r.Rests():
		return time.Time{}
	case r.AmendAt.IsZero():
		return r.ChangedAt
	}
	return r.AmendAt
}

// Restarted reports whether a runner's process is new in the pod that the session is awake or dozing in.
func (e *Editor) Restarted(process string) bool {
	return e.Runner != "" && e.Runner != process && e.Pod == e.Task.Sandbox.PodUID && (e.Change.State.TakesWork() || e.Dozes())
}
