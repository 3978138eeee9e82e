package signals

import (
	"time"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// The reasons given in state events.
const (
	ReasonIdle          = "idle"
	ReasonRequested     = "requested"
	ReasonLifetime      = "lifetime"
	ReasonDeadline      = "deadline"
	ReasonAsleep        = "asleep"
	ReasonCancelled     = "cancelled"
	ReasonPodLost       = "pod_lost"
	ReasonExternal      = "external"
	ReasonWorkspaceLost = "workspace_lost"
	ReasonRunnerUpgrade = "runner_upgrade"
	ReasonNoRoom        = events.ReasonNoRoom
	ReasonQuota         = events.ReasonQuota
	ReasonStartFailed   = events.ReasonStartFailed
	ReasonSuspendFailed = "suspend_failed"
)

// Why explains a change of state.
type Why struct {
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// Facts are what the lifecycle needs of the session's record and the worker's settings.
// They reach the workflow only as task results, so a changed setting never breaks replay.
type Facts struct {
	Open  bool         `json:"open,omitempty"`
	State events.State `json:"state,omitempty"`
	Why   Why          `json:"cause,omitzero"`
	Ref   sandbox.Ref  `json:"ref,omitzero"`
	// Workspace is the UID of the sandbox that has been in use. While it is empty there are no
	// files to lose. Pod is the UID of the last pod in use, and Storage identifies its volumes.
	Workspace string `json:"workspace,omitempty"`
	Pod       string `json:"pod,omitempty"`
	Storage   string `json:"storage,omitempty"`
	// Ephemeral says that the workspace goes with the pod.
	Ephemeral bool `json:"ephemeral,omitempty"`
	// Amended says that the sandbox has yet to be given the session's new labels or lifetime.
	Amended bool `json:"amended,omitempty"`
	// Stows says that the next suspend is to begin with a Stow task, Stowed that a snapshot is all that
	// there is of the workspace, and Sheds that a suspend deletes the sandbox.
	Stows  bool `json:"stows,omitempty"`
	Stowed bool `json:"stowed,omitempty"`
	Sheds  bool `json:"sheds,omitempty"`
	// Frozen says that the session dozes with work that has no result.
	Frozen bool `json:"frozen,omitempty"`

	// IdleTimeout, CloseAt, AlarmAt and SuspendAt are zero when their timer is off.
	IdleTimeout  time.Duration `json:"idleTimeout,omitempty"`
	CloseAt      time.Time     `json:"closeAt,omitzero"`
	AlarmAt      time.Time     `json:"alarmAt,omitzero"`
	SuspendAt    time.Time     `json:"suspendAt,omitzero"`
	StartTimeout time.Duration `json:"startTimeout,omitempty"`

	FallbackRead     time.Duration `json:"fallbackRead,omitempty"`
	HeartbeatTimeout time.Duration `json:"heartbeatTimeout,omitempty"`
	ContinueAfter    int           `json:"continueAfter,omitempty"`
}
