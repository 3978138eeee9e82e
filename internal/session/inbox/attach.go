package inbox

import (
	"cmp"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// Attachment is what is known of a runner once it has answered.
type Attachment struct {
	// Journal and Process are the ids of its journal and of this run of it.
	Journal, Process string
	// WorkspaceEmpty says that the workspace held nothing when the journal was made.
	WorkspaceEmpty bool
	// Used says that its workspace has been filled or put to use.
	Used bool
	// Known are the keys of all work whose outcome has not been acknowledged.
	Known []string
	// Capacity is how much such work it can have.
	Capacity int
	// GracePeriod is how long it gives processes to end.
	GracePeriod time.Duration
}

// Attached answers an [Attach].
func (in *Inbox) Attached(a Attachment) {
	in.runner = &runner{Attachment: a, lanes: 1}
	if profile := in.profile(); profile.Concurrent {
		in.runner.lanes = profile.MaxConcurrent
	}
	// A cancel or a close may have come while the stream opened.
	in.Reread()
}

// attach has the runner reached, and takes over the work that it has.
func (in *Inbox) attach() {
	switch r, a := in.record, in.runner; {
	case a == nil && r.NeedsAnother():
		in.conclude(signals.TaskDone{Want: signals.WantAnother})
	case a == nil:
		in.doubtLikeness()
		r.Do(Attach{KeepFrozen: in.parting != nil})
	case a.adopted:
	case r.Seed != "" && !a.Used && !a.filled:
		in.fill()
	case r.Journal != "" && r.Journal != a.Journal && a.WorkspaceEmpty:
		in.conclude(signals.TaskDone{Want: signals.WantClose, Why: signals.Why{
			Reason: signals.ReasonWorkspaceLost, Message: "the workspace's volume was replaced by an empty one",
		}})
	default:
		// The ledger is read only now. An earlier task can no longer make the runner forget work,
		// so work with no result here and no place in the journal has never started.
		entries := map[string]*record.Entry{}
		for _, key := range slices.Concat(a.Known, r.Unfinished) {
			if read := in.readEntry(key); read != nil {
				entries[key] = read.Entry
			}
		}
		var next *events.Input
		if head := in.input.head(); head != nil {
			next, _ = in.load(head)
		}
		if len(in.asked) > 0 {
			return
		}
		if in.parting != nil {
			in.end(in.parting.Want, in.parting.Why)
			in.adopt(entries)
		} else {
			in.noticeRestart()
			in.adopt(entries)
			in.arrive(next != nil && in.isWork(next))
		}
		if why := r.CloseDue(in.now); why != nil {
			in.end(signals.WantClose, *why)
		}
		clear(in.answered)
	}
}

// noticeRestart announces a runner that came back in its pod before the cluster had reported its end.
func (in *Inbox) noticeRestart() {
	r, status := in.record, in.record.Task.Sandbox
	restarted := r.Restarted(in.runner.Process)
	if r.Runner = in.runner.Process; restarted {
		why := signals.Why{Reason: signals.ReasonPodLost, Message: "the sandbox's container was restarted"}
		if status.Restarts > r.Restarts && status.Ended.PodUID == r.Pod {
			why.Message = status.Ended.Message
		}
		r.Announce(in.now, events.StateResuming, why)
	}
}

// adopt makes jobs of what the runner has and was given, and loses what it ought to have.
func (in *Inbox) adopt(entries map[string]*record.Entry) {
	r, a := in.record, in.runner
	expected := r.Unfinished
	r.Unfinished, a.adopted = nil, true
	for _, key := range a.Known {
		if entries[key].Journal == a.Journal && a.job(key) == nil {
			in.addJob(entries[key])
			r.Unfinished = append(r.Unfinished, key)
		}
	}
	for _, key := range expected {
		if a.job(key) == nil {
			in.settle(entries[key], lost("the sandbox's journal no longer has it"))
		}
	}
	for _, j := range a.jobs {
		// Work that has been reported lost must not go on unseen.
		if j.entry.Cancel != "" || j.entry.Result != nil {
			in.cancelJob(j, j.entry.Cancel)
		} else {
			in.convey(j)
		}
	}
}

// arrive records which sandbox is in use, and announces that the session is awake.
func (in *Inbox) arrive(workWaits bool) {
	r, target := in.record, in.record.Task.Sandbox
	wasAwake, newPod := r.Change.State.TakesWork(), r.Pod != target.PodUID
	if newPod {
		r.Change.Epoch++
		r.Change.Sandbox, r.Shrunk, r.Moving = target.Name, false, ""
		switch {
		case r.HasFiles():
			r.Change.Launch = events.LaunchResume
		case target.Warm:
			r.Change.Launch = events.LaunchWarm
		default:
			r.Change.Launch = events.LaunchCold
		}
	}
	in.sprout()
	r.Workspace, r.Pod, r.Journal = target.UID, target.PodUID, in.runner.Journal
	r.Storage, r.Hostname, r.Restarts = cmp.Or(r.Storage, target.Storage), target.Hostname, target.Restarts
	// Activity that came after a suspend was accepted still has to wake the session from it.
	r.Wake = r.Wake && len(r.Stops) > 0
	if r.Change.State != events.StateIdle || newPod {
		r.ActiveAt = in.now.UTC()
	}
	if wasAwake && !newPod {
		r.Save()
		return
	}
	state, why := events.StateIdle, signals.Why{}
	if in.runner.busy() || workWaits {
		state = events.StateRunning
	}
	if wasAwake {
		why.Reason = signals.ReasonPodLost
	}
	r.Announce(in.now, state, why)
}
