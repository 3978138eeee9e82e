// Package signals has the messages that go to and from a session's workflow. They are stored in
// its history, so their JSON only ever gains fields.
package signals

import (
	"time"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Input is something that has happened: one of the types in this file.
type Input interface{ isInput() }

// Doorbell says that events have been stored for the session. It carries none of them.
type Doorbell struct {
	// Control says that they are in the control stream, and the sequences are that stream's.
	Control bool `json:"control,omitempty"`
	// First is the lowest sequence of the burst.
	First uint64 `json:"first"`
	// Floor is a sequence up to which every event, of any session, had had its doorbell
	// accepted before this one was sent.
	Floor uint64 `json:"floor,omitempty"`
	// TraceParent is that of the burst's first event.
	TraceParent string `json:"traceParent,omitempty"`
	// Evict, if set, is why a dozer is to suspend, to make room. There are then no events.
	Evict *Why `json:"evict,omitempty"`
}

// Observed is a watcher's report. It may be late, repeated or out of order.
type Observed sandbox.Status

// Cancelled says that the workflow was cancelled, which closes the session.
type Cancelled struct{}

// Yield says that this run's history is long enough.
type Yield struct{}

// Nudged is the reply to a [Nudge].
type Nudged struct {
	// IdleIn is the least time until the session can have been idle for its timeout.
	// It is zero if Serve is about to return, or did not answer.
	IdleIn time.Duration `json:"idleIn,omitempty"`
}

// Serving says that a Triage has gone on as Serve. It may come late or never, so the task's
// result says the same.
type Serving struct {
	// Fence is the task's.
	Fence   uint64         `json:"fence"`
	Facts   Facts          `json:"facts"`
	Sandbox sandbox.Status `json:"sandbox"`
}

// Want is what a task that read the log asks of the lifecycle.
type Want string

// The wants. The empty one is no change.
const (
	WantSandbox Want = "sandbox"
	WantSuspend Want = "suspend"
	WantClose   Want = "close"
	// WantDoze says that the runner is frozen, and that the record shows it.
	WantDoze Want = "doze"
	// WantSlot says that a sandbox is wanted and the tenant has as many awake as it may.
	WantSlot Want = "slot"
	// WantFailure says that the wait for a slot has gone on too long.
	WantFailure Want = "failure"
	// WantAnother says that a pooled sandbox has failed the bind check.
	WantAnother Want = "another"
	// WantCheck says that the stream to the runner broke.
	WantCheck Want = "check"
)

// TaskDone is the result of the task in flight.
type TaskDone struct {
	Facts Facts `json:"facts,omitzero"`
	// Want, Why and Drained come from Triage, Queue and Serve.
	Want Want `json:"want,omitempty"`
	Why  Why  `json:"cause,omitzero"`
	// Drained says that every event in the log is settled.
	Drained bool `json:"drained,omitempty"`
	// Wakes says that one which is not will wake the session, as soon as it has fallen asleep.
	Wakes bool `json:"wakes,omitempty"`
	// Sandbox comes from the other tasks, and was read from the source. From a Triage, it is the one
	// that it went on to serve.
	Sandbox sandbox.Status `json:"sandbox,omitzero"`
}

// Fault says whose doing a failure is.
type Fault string

// The faults.
const (
	// FaultOurs is a worker, NATS or Temporal failing. It says nothing about the sandbox.
	FaultOurs Fault = "ours"
	// FaultUnavailable is the provider or the runner failing in a way that may pass.
	FaultUnavailable Fault = "unavailable"
	// FaultRefused is the provider or the runner refusing in a way that will not.
	FaultRefused Fault = "refused"
)

// TaskFailed says that the task in flight ended with no result. It may have done its work.
type TaskFailed struct {
	Fault   Fault
	Message string
	// Fence, if set, is a higher one that the task found in the record.
	Fence uint64
}

func (Doorbell) isInput()   {}
func (Observed) isInput()   {}
func (Cancelled) isInput()  {}
func (Yield) isInput()      {}
func (Nudged) isInput()     {}
func (Serving) isInput()    {}
func (TaskDone) isInput()   {}
func (TaskFailed) isInput() {}
