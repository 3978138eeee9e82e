package signals

import (
	"time"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// TaskKind is what a task does. Each is an activity of the same name.
type TaskKind string

// The tasks.
const (
	// Triage reads the log and answers all that needs no sandbox.
	Triage TaskKind = "Triage"
	// Queue is Triage that goes on for a while, waiting for a slot.
	Queue TaskKind = "Queue"
	// Serve reads the log while attached to the runner, until there is something to decide.
	Serve TaskKind = "Serve"
	// Start creates or resumes the sandbox.
	Start TaskKind = "Start"
	// Shrink cuts the requests of a dozer's pod, and reads the sandbox's status.
	Shrink TaskKind = "Shrink"
	// Stow ends the session's processes and takes the snapshot that it is to sleep as. Its result
	// says why there is none, or has WantCheck if it made way for an event.
	Stow TaskKind = "Stow"
	// Suspend asks for the pod to go, or for the whole sandbox once the session has that snapshot.
	Suspend TaskKind = "Suspend"
	// Delete asks for the sandbox and its workspace to go.
	Delete TaskKind = "Delete"
	// Release lets go of a failed sandbox: it is suspended, or deleted if it was never used.
	Release TaskKind = "Release"
	// Observe reads the sandbox's status.
	Observe TaskKind = "Observe"
	// Update gives a sleeping sandbox the session's new labels and lifetime.
	Update TaskKind = "Update"
	// Alarm does what the record has set a time for. Every task that reads the log sends due alarms too.
	Alarm TaskKind = "Alarm"
)

// TaskKinds lists the tasks.
func TaskKinds() []TaskKind {
	return []TaskKind{Triage, Queue, Serve, Start, Shrink, Stow, Suspend, Delete, Release, Observe, Update, Alarm}
}

// Task is one attempt at something.
type Task struct {
	Kind    TaskKind       `json:"kind"`
	Address events.Address `json:"address"`
	// Fence rises with every task. The record, the provider and the runner refuse lower ones.
	Fence uint64 `json:"fence"`
	// PlannedAt is when the task was handed out.
	PlannedAt time.Time `json:"plannedAt"`
	// Notice is to be recorded and published before anything else is done.
	Notice *Notice `json:"notice,omitempty"`
	// SkipTo is a sequence below which the input holds nothing unread of this session.
	SkipTo uint64 `json:"skipTo,omitempty"`
	// MayServe gives a Triage leave to go on as Serve, if a sandbox is wanted and one is at hand.
	MayServe bool `json:"mayServe,omitempty"`
	// MayDoze is false in a run of the lifecycle that knows nothing of dozing.
	MayDoze bool `json:"mayDoze,omitempty"`
	// MayYield gives a Stow leave to make way for an event.
	MayYield bool `json:"mayYield,omitempty"`
	// Evict, if set, is why a dozer is to suspend unless an event wakes it.
	Evict *Why `json:"evict,omitempty"`
	// Sandbox is the one that Serve attaches to. For a Triage with leave, it is a dozer's.
	Sandbox sandbox.Status `json:"sandbox,omitzero"`
	// IdleTimeout and CloseAt are the timers that are set. Serve returns if they are not the record's.
	IdleTimeout time.Duration `json:"idleTimeout,omitempty"`
	CloseAt     time.Time     `json:"closeAt,omitzero"`
	// Close, if set, is why Serve is only to cancel all work and return.
	Close       *Why   `json:"close,omitempty"`
	TraceParent string `json:"traceParent,omitempty"`
}

// Notice is a change of the state that users see.
type Notice struct {
	// ID lets a task that repeats another's work record the change only once.
	ID    uint64       `json:"id"`
	State events.State `json:"state"`
	Why   Why          `json:"cause,omitzero"`
}

// Nudge asks a running Serve task to return. Only Serve knows whether work is under way.
type Nudge struct {
	Address events.Address `json:"address"`
	// Fence is that of the Serve task.
	Fence uint64 `json:"fence"`
	// Close, if set, says to cancel all work and return wanting the session closed.
	Close *Why `json:"close,omitempty"`
	// Sleep says to quiesce and return if the session has been idle for its timeout.
	Sleep bool `json:"sleep,omitempty"`
	// Evict says to do so if it has been idle since IdleSince. A queued session sends it, to make room.
	Evict     bool      `json:"evict,omitempty"`
	IdleSince time.Time `json:"idleSince,omitzero"`
	// Yield says to return in any case, leaving work running.
	Yield bool `json:"yield,omitempty"`
}
