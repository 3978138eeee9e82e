// Package lifecycle is the lifecycle of one session as a pure function: [Step] takes a [State],
// the time and any [signals.Input], and returns the next State and the [Effects] to carry out.
//
// It does no I/O and reads no clock. It is level-triggered: inputs only update facts, and what
// to do next is worked out from the facts alone, so a late or repeated input does no harm.
//
// One task runs at a time. A task is tried once, and a failed one is planned again under a new
// fence, so an attempt that was given up on can always be told from its successor.
package lifecycle

import (
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Version numbers the format of [State] and the rules of [Step] together. A run keeps the version
// that it started with, so that its history replays; see docs/upgrades.md.
const Version = 2

// Phase is what the lifecycle is working towards. Users see the finer [events.State].
type Phase string

// The phases.
const (
	// Loading is a new workflow that has not yet read the session's record.
	Loading Phase = "loading"
	// Queued waits for a slot of the tenant's quota of awake sessions.
	Queued     Phase = "queued"
	Starting   Phase = "starting"
	Awake      Phase = "awake"
	Dozing     Phase = "dozing"
	Suspending Phase = "suspending"
	Asleep     Phase = "asleep"
	Failed     Phase = "failed"
	Closing    Phase = "closing"
	Closed     Phase = "closed"
)

// State is all that a workflow knows, and all that it carries into its next run. Its size does
// not depend on the session's backlog.
type State struct {
	Version int            `json:"version"`
	Address events.Address `json:"address"`
	Phase   Phase          `json:"phase"`
	// Why is why the phase was entered.
	Why signals.Why `json:"cause,omitzero"`
	// Facts are from the last task that ended well.
	Facts signals.Facts `json:"facts,omitzero"`

	// Task is the task in flight. Fence is the last one given out.
	Task  *signals.Task `json:"task,omitempty"`
	Fence uint64        `json:"fence,omitempty"`
	// Notice is a change of state that no task is yet known to have recorded.
	Notice *signals.Notice `json:"notice,omitempty"`

	Log Log `json:"log,omitzero"`
	// Act says when the phase's own task runs next.
	Act Attempts `json:"act,omitzero"`
	// Alarm paces the task that sends alarms.
	Alarm Attempts `json:"alarm,omitzero"`
	// Deadline bounds the phase's wait. It is set when the first attempt ends, so that time
	// without a worker is not held against the sandbox.
	Deadline time.Time `json:"deadline,omitzero"`

	// Sandbox is the last status believed. Reports of a lower generation are stale.
	Sandbox sandbox.Status `json:"sandbox,omitzero"`
	// Accepted says that the provider has taken the phase's request.
	Accepted bool `json:"accepted,omitempty"`
	// Early is a report that came while the phase's task was in flight, and may end its wait.
	Early *sandbox.Status `json:"early,omitempty"`
	// Doubt says that the sandbox may not be as the phase assumes, and must be read.
	Doubt bool `json:"doubt,omitempty"`
	// Stirred says that a report since the last read began shows a pod or a loss. That is a doubt
	// once the session rests, when nothing else would find it out.
	Stirred bool `json:"stirred,omitempty"`

	// IdleAt is the earliest that the session can have been idle for its whole timeout.
	IdleAt time.Time `json:"idleAt,omitzero"`
	// Nudging says that a nudge is in flight. No other is sent before NudgeAt.
	Nudging bool      `json:"nudging,omitempty"`
	NudgeAt time.Time `json:"nudgeAt,omitzero"`

	Stowing Stowing `json:"stowing,omitzero"`
	// Evict is why a dozer has been asked to make room.
	Evict *signals.Why `json:"evict,omitempty"`
	// Cancelled says that the workflow was cancelled and the session is not yet closing.
	Cancelled bool `json:"cancelled,omitempty"`
	// Yielding says that this run is to end as soon as nothing is in flight.
	Yielding bool `json:"yielding,omitempty"`
}

// New returns the state of a workflow that has just started. It may be taking over from one
// that was terminated, so it assumes that it has missed doorbells.
func New(address events.Address) State {
	return State{Version: Version, Address: address, Phase: Loading, Log: Log{Unread: true, Behind: true}}
}

// CheckVersion refuses a state that a later release made.
func (s State) CheckVersion() error {
	if s.Version > Version {
		return fmt.Errorf("the workflow of %s has format %d, and this release reads up to %d: upgrade it", s.Address, s.Version, Version)
	}
	return nil
}

// Attempts paces a task that is repeated.
type Attempts struct {
	// At is when it runs next. Zero is at once.
	At time.Time `json:"at,omitzero"`
	// Failures counts those since the last success.
	Failures int `json:"failures,omitempty"`
}

const (
	maxBackoff   = 5 * time.Second
	refusedRetry = time.Minute
)

// failed tries again at once the first time, since the usual cause is a worker that has gone.
func (a Attempts) failed(now time.Time) Attempts {
	wait := time.Duration(0)
	if a.Failures > 0 {
		wait = min(time.Second<<min(a.Failures-1, 3), maxBackoff)
	}
	return Attempts{At: now.Add(wait), Failures: a.Failures + 1}
}
