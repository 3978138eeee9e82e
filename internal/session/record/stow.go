package record

import (
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// To sleep as a snapshot takes three steps, and the workspace is whole after each. The snapshot is
// committed; one write of the record makes it the seed, and disowns the sandbox; the sandbox is
// deleted. The wake is then a fork's start.

// SleepID names the snapshot that a Stow task takes. No two tasks take the same, since the files may
// change between them.
func (e *Editor) SleepID() string {
	return events.SnapshotPrefix + WorkKey(e.Task.Address.String(), fmt.Sprint("sleep-", e.Task.Fence))
}

// WeighStow reports whether there is a workspace to take a snapshot of, and one that can stand in for
// its sandbox. A sandbox that has never been used needs none, and is left for Suspend to delete.
func (e *Editor) WeighStow(status sandbox.Status) (take bool, obstacle string) {
	switch {
	case e.Workspace == "":
		// One from before the record was lost may hold files.
		e.Unfit, e.unsaved = e.Unfit || status.Phase != sandbox.PhaseAbsent && !predates(status, e.OpenedAt), true
		return false, ""
	case status.KeepsMore:
		return false, "its sandbox has another volume of its own, a mount inside the workspace, or another container that writes there"
	case status.Phase != sandbox.PhaseReady || status.UID != e.Workspace || e.Seed != "":
		return false, "its pod was not running"
	case len(e.Unfinished) > 0:
		return false, unfinishedWork
	}
	if e.Likeness == Same {
		// The runner is about to be reached.
		e.Likeness = ""
	}
	e.Stowing = e.SleepID()
	e.Save()
	return true, ""
}

// EndStow ends a Stow task. The snapshot that it has not made the seed, if any, is of no more use.
func (e *Editor) EndStow() {
	if e.Stowing == e.SleepID() {
		e.Stowing, e.unsaved = "", true
	}
	e.SaveChanges()
}

// AbandonStow is for a Delete task. It returns the id of a snapshot that has to outlive the session,
// since the workspace that it may hold is lost. That must be seen to before the record is saved.
func (e *Editor) AbandonStow() (salvage string) {
	if e.Change.Reason == signals.ReasonWorkspaceLost {
		salvage = e.Stowing
	}
	if e.Stowing != "" {
		e.Stowing, e.unsaved = "", true
	}
	return salvage
}

const unfinishedWork = "work in it has yet to end, or to be reported"

// JournalObstacle says why a runner's journal cannot be done without, or is empty. drained says that
// the runner has no work, and nothing to send.
func (r *Record) JournalObstacle(journal string, drained bool) string {
	switch {
	case journal != r.Journal:
		// The next wake finds out whether the files have gone with it.
		return "its runner's journal has been replaced"
	case !drained:
		return unfinishedWork
	}
	return ""
}

// Stow makes a committed snapshot all that there is of the workspace. added is how many bytes it took.
func (e *Editor) Stow(now time.Time, id string, added int64) {
	e.countStored(now, added)
	e.Seed, e.Stowed, e.Stowing, e.Unfit, e.OnDemand = id, true, "", true, false
	e.Rebase("")
	e.Workspace, e.Pod, e.Journal, e.Storage, e.Runner, e.Restarts, e.Pin = "", "", "", "", "", 0, Pin{}
	e.Change.Sandbox, e.Hostname, e.Node, e.Shrunk, e.Transfer = "", "", "", false, nil
	e.SetAmended(false)
	e.Save()
}

// HasFiles reports whether the session has used a workspace, be that on a volume or a snapshot.
func (r *Record) HasFiles() bool { return r.Workspace != "" || r.Stowed }

// sheds reports whether a suspend is to delete the sandbox, which holds nothing of the session's.
func (r *Record) sheds() bool { return r.Workspace == "" && (r.Stowed || r.Unfit) }

// Bare reports whether the session sleeps as a snapshot, and has not begun to get a sandbox.
func (r *Record) Bare() bool {
	return r.Open && r.Stowed && r.Workspace == "" && r.Change.State == events.StateSuspended && r.Spare == "" && !r.Unfit
}

// NeedsSnapshot reports whether the session may yet read a snapshot, or build on it.
func (r *Record) NeedsSnapshot(id string) bool {
	return r.Open && r.Change.State != events.StateClosing && (id == r.Seed || id == r.Base)
}

// Outgrew reports whether the session is done with a snapshot that the task with a fence took for it
// to sleep as. Until a later task holds the record, that one may yet name it there.
func (r *Record) Outgrew(id string, fence uint64) bool {
	return r.Fence > fence && id != r.Stowing && !r.NeedsSnapshot(id)
}
