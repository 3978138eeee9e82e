package events

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// The types of the events that a session emits.
const (
	TypeState  = TypePrefix + "state"
	TypeOutput = TypePrefix + "output"
	TypeResult = TypePrefix + "result"
	// TypeFileChange is on the [KindOutput] subject.
	TypeFileChange = TypePrefix + "file.change"
	// TypeEgressDenied is on the [KindAgent] subject.
	TypeEgressDenied = TypePrefix + "egress.denied"
)

// Cause ties an answer to the event that it answers. Its fields travel as extension attributes.
type Cause struct {
	// ID and Source are the input's, sent as causationid and causationsource.
	ID     string `json:"id"`
	Source string `json:"source"`
	// Digest, sent as causationdigest, is a hash of the input's type and data that does not
	// depend on how they were encoded. It tells apart two inputs that share an id.
	Digest string `json:"digest"`
	// Sequence, sent as causationsequence, is the input's place in its stream. It tells apart
	// the answers to an event that was rejected and sent again.
	Sequence      uint64 `json:"sequence,omitempty"`
	CorrelationID string `json:"correlationId,omitempty"`
	TraceParent   string `json:"traceParent,omitempty"`
	TraceState    string `json:"traceState,omitempty"`
}

// Launch says how a session got its current pod.
type Launch string

// The ways to get a pod.
const (
	LaunchWarm   Launch = "warm"
	LaunchCold   Launch = "cold"
	LaunchResume Launch = "resume"
)

// StateChange is the data of a [TypeState] event.
type StateChange struct {
	State    State  `json:"state"`
	Previous State  `json:"previous,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Message  string `json:"message,omitempty"`
	// Sandbox is the name of the Sandbox and its pod.
	Sandbox string `json:"sandbox,omitempty"`
	Launch  Launch `json:"launch,omitempty"`
	// Epoch rises with each new pod.
	Epoch uint64 `json:"epoch"`
}

// Stream is one of a command's two output streams.
type Stream string

// The output streams.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// Output is the data of a [TypeOutput] event: a run of bytes that a command wrote.
type Output struct {
	Stream Stream `json:"stream"`
	// Offset counts the bytes of this stream that came before.
	Offset int64 `json:"offset"`
	// Text holds the bytes if they are UTF-8, and Base64 if they are not.
	Text   string `json:"text,omitempty"`
	Base64 []byte `json:"base64,omitempty"`
}

// Outcome is how a piece of work ended.
type Outcome string

// The outcomes.
const (
	// OutcomeOK means done; for a command, exit code 0.
	OutcomeOK Outcome = "ok"
	// OutcomeFailed means that it ran and failed.
	OutcomeFailed Outcome = "failed"
	// OutcomeTimeout means that it was stopped at its time limit.
	OutcomeTimeout Outcome = "timeout"
	// OutcomeCancelled means that it was stopped, or taken off the queue, on request.
	OutcomeCancelled Outcome = "cancelled"
	// OutcomeLost means that it may have started and the sandbox died. It is not run again.
	OutcomeLost Outcome = "lost"
	// OutcomeRejected means that it never started. Sending it again is a new attempt.
	OutcomeRejected Outcome = "rejected"
)

// The reasons for [OutcomeRejected].
const (
	ReasonInvalidEvent   = "invalid_event"
	ReasonTooLarge       = "too_large"
	ReasonExpired        = "expired"
	ReasonIDReused       = "id_reused"
	ReasonConflict       = "conflict"
	ReasonUnknownTenant  = "unknown_tenant"
	ReasonUnknownProfile = "unknown_profile"
	ReasonDenied         = "denied"
	ReasonQuota          = "quota"
	ReasonNoHarness      = "no_harness"
	ReasonNoRoom         = "no_room"
	ReasonUnsupported    = "unsupported"
	ReasonStartFailed    = "start_failed"
	ReasonSessionClosed  = "session_closed"
	ReasonUnprocessable  = "unprocessable"
)

// The reasons in the result of a [Cancel], or of what steers a command, that found nothing to act on.
const (
	ReasonAlreadyFinished = "already_finished"
	ReasonNotCancellable  = "not_cancellable"
	ReasonNotFound        = "not_found"
)

// Result is the data of a [TypeResult] event.
type Result struct {
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason,omitempty"`
	Message string  `json:"message,omitempty"`
	// Withheld says that fields were left out, which the reader's scopes do not see.
	Withheld bool `json:"withheld,omitempty"`

	// ExitCode is 128 plus the signal's number after a signal, and nil if none is known.
	ExitCode *int   `json:"exitCode,omitempty"`
	Signal   string `json:"signal,omitempty"`
	// PID is that of a command's first process.
	PID int `json:"pid,omitempty"`
	// Bash says that PreferBash was met.
	Bash bool `json:"bash,omitempty"`
	// Stdout and Stderr are the last 16 KiB of each stream, as text. They are set, if only to
	// the empty string, in every result of a command that was not rejected.
	Stdout *string `json:"stdout,omitempty"`
	Stderr *string `json:"stderr,omitempty"`
	// StdoutOmitted and StderrOmitted count the bytes that were written before those.
	StdoutOmitted int64 `json:"stdoutOmitted,omitempty"`
	StderrOmitted int64 `json:"stderrOmitted,omitempty"`
	// StdoutBytes and StderrBytes count the bytes sent as output events.
	StdoutBytes int64 `json:"stdoutBytes,omitempty"`
	StderrBytes int64 `json:"stderrBytes,omitempty"`
	// Truncated says that Stdout or Stderr is not the whole, or that a listing is cut short.
	// It is set for commands and listings.
	Truncated *bool `json:"truncated,omitempty"`
	// Capped says that the output events are not the whole either.
	Capped     bool   `json:"capped,omitempty"`
	DurationMs *int64 `json:"durationMs,omitempty"`

	// Content is what a file.read returned.
	Content
	// Size and Mode are those of the whole file after a write, read or edit.
	Size *int64 `json:"size,omitempty"`
	Mode *Mode  `json:"mode,omitempty"`
	// Modified is when the file that was read was last written.
	Modified time.Time `json:"modified,omitzero"`
	// Entries is what a file.list returned.
	Entries []Entry `json:"entries,omitzero"`
	// Entry is what a file.stat, file.mkdir, file.move or file.write found or left, or the folder of a file.list.
	Entry *Entry `json:"entry,omitempty"`
	// Processes is what a process.list returned, oldest first.
	Processes []Process `json:"processes,omitzero"`

	Execution

	// Snapshot is the id of the snapshot that was taken or restored. For one that was taken, Size
	// and Files are its own, and Added counts the new bytes that were stored.
	Snapshot string `json:"snapshot,omitempty"`
	Added    *int64 `json:"added,omitempty"`
	Files    *int64 `json:"files,omitempty"`

	// Kept is what a purge has had to leave.
	Kept []Kept `json:"kept,omitempty"`

	// Reply is the agent's answer to a turn: its JSON, or a string if it was not JSON.
	Reply json.RawMessage `json:"reply,omitempty"`
}

// Entry describes a file, a folder or a link.
type Entry struct {
	// Path is relative to the listed folder, and absolute outside a listing. Name is its last element.
	Path string `json:"path"`
	Name string `json:"name"`
	// Type is file, dir, symlink or other.
	Type     string    `json:"type"`
	Size     int64     `json:"size"`
	Mode     Mode      `json:"mode"`
	Modified time.Time `json:"modified"`
	// Target is where a symlink points.
	Target string `json:"target,omitempty"`
	// Owner and Group are names, or numbers where the image has no name.
	Owner string `json:"owner,omitempty"`
	Group string `json:"group,omitempty"`
	// Attributes are the extended attributes in the namespace user that are text, named without "user.".
	Attributes map[string]string `json:"attributes,omitempty"`
}

// EgressDenied is the data of a [TypeEgressDenied] event: the proxy refused the sandbox something.
type EgressDenied struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Target is the host and port, if they could be read. Route is the credential route, if it was one.
	Target string `json:"target,omitempty"`
	Route  string `json:"route,omitempty"`
	// Omitted counts the denials before this one that got no event of their own.
	Omitted int `json:"omitted,omitempty"`
}

// Status describes a session. Asking for it wakes nothing.
type Status struct {
	Tenant  string `json:"tenant"`
	Session string `json:"session"`
	StateChange
	Profile     string            `json:"profile"`
	Labels      map[string]string `json:"labels,omitempty"`
	IdleTimeout Duration          `json:"idleTimeout"`
	DozeFor     Duration          `json:"dozeFor,omitempty"`
	MaxLifetime Duration          `json:"maxLifetime"`
	MaxAsleep   Duration          `json:"maxAsleep,omitempty"`
	OpenedAt    time.Time         `json:"openedAt"`
	// Resources are those that the session has asked for and been given.
	Resources Resources `json:"resources,omitzero"`
	// SuspendsAt is when a dozing session will suspend if nothing else happens, or zero.
	SuspendsAt  time.Time         `json:"suspendsAt,omitzero"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Deadline    *DeadlineStatus   `json:"deadline,omitempty"`
	// Paused says that the session rests until it is resumed, as any use does if it has AutoResume.
	Paused     bool `json:"paused,omitempty"`
	AutoResume bool `json:"autoResume,omitempty"`
	// ClosesAt is when MaxLifetime, MaxAsleep or the deadline will close the session if nothing else happens, or zero.
	ClosesAt time.Time `json:"closesAt,omitzero"`
	// ChangedAt is when the session came into its state.
	ChangedAt time.Time `json:"changedAt"`
	// Awake, Dozed and Asleep are how long in all, from OpenedAt to ChangedAt, the session had a pod
	// and was not dozing, was dozing, and was suspended.
	Awake  Duration `json:"awake"`
	Dozed  Duration `json:"dozed,omitempty"`
	Asleep Duration `json:"asleep"`
	// Ephemeral says that the workspace lasts only as long as the pod.
	Ephemeral bool `json:"ephemeral,omitempty"`
	// Hostname is the sandbox's name in the cluster's DNS, if its template asks for a Service.
	Hostname string  `json:"hostname,omitempty"`
	Alarms   []Alarm `json:"alarms,omitempty"`
	// Moving says why the session will suspend at its next quiet moment, to wake on another node.
	Moving string `json:"moving,omitempty"`
	// Transfer is set while a snapshot takes long to be taken or restored.
	Transfer *Transfer `json:"transfer,omitempty"`
	// WaitingFor is set while a suspend or close, and so every event behind it, waits for work to end.
	WaitingFor *Wait `json:"waitingFor,omitempty"`
}

// Wait is a suspend or close that earlier work holds up.
type Wait struct {
	// Type, Source and ID are those of the suspend or close.
	Type   string `json:"type"`
	Source string `json:"source"`
	ID     string `json:"id"`
	// Work is the oldest few of what it waits for, and More counts the rest.
	Work []Work `json:"work"`
	More int    `json:"more,omitempty"`
}

// Describe words a wait for people, and nil as nothing. idOf gives what its reader needs to
// cancel a piece of the work, if anything.
func (w *Wait) Describe(idOf func(Work) string) string {
	if w == nil {
		return ""
	}
	var names []string
	for _, work := range w.Work {
		name := shortType(work.Type)
		if work.Command != "" {
			name = strconv.Quote(work.Command)
		}
		if id := idOf(work); id != "" {
			name += " (" + id + ")"
		}
		names = append(names, name)
	}
	if w.More > 0 {
		names = append(names, fmt.Sprintf("%d more", w.More))
	}
	return fmt.Sprintf("a %s, and all that came after it, waits for %s", strings.TrimPrefix(shortType(w.Type), "session."), strings.Join(names, ", "))
}

// Work names something that runs in a sandbox.
type Work struct {
	// Type, Source and ID are those of its event. A [Cancel] takes the last two.
	Type   string `json:"type"`
	Source string `json:"source"`
	ID     string `json:"id"`
	// Command is the start of a command's text.
	Command   string    `json:"command,omitempty"`
	StartedAt time.Time `json:"startedAt"`
}

// Alarm is a [SessionWake] that waits for its time.
type Alarm struct {
	// Source and ID are those of the event that set it, by which it is cancelled.
	Source string    `json:"source"`
	ID     string    `json:"id"`
	Name   string    `json:"name,omitempty"`
	At     time.Time `json:"at"`
}
