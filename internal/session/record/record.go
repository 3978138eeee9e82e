package record

import (
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/usage"
	"github.com/lullwake/lullwake/pkg/events"
)

// Record is what is known of a session. It outlives both the workflow and close, so a successor
// can carry on from it and status needs neither Temporal nor a sandbox.
type Record struct {
	Stamp
	// Fence is that of the last task to hold the record. Lower ones may not write it.
	Fence uint64 `json:"fence"`

	// Change is the current state. ChangeCount numbers it, and Unpublished says that its event
	// may not have been sent.
	Change      events.StateChange `json:"change"`
	ChangedAt   time.Time          `json:"changedAt,omitzero"`
	ChangeCount uint64             `json:"changeCount,omitempty"`
	Unpublished bool               `json:"unpublished,omitempty"`
	// Notice is the id of the workflow's last notice that was recorded.
	Notice uint64 `json:"notice,omitempty"`
	// RestoredAt is the last restore of NATS that it has been made safe for.
	RestoredAt time.Time `json:"restoredAt,omitzero"`

	// Incarnation numbers the session's sandboxes. While it is zero, all that the session has
	// had is events that were refused.
	Incarnation uint64 `json:"incarnation,omitempty"`
	Open        bool   `json:"open,omitempty"`
	Life
	// Closes are when the session was last closed or purged, oldest first. Each starts the time for which
	// the ids from before it are remembered.
	Closes []time.Time `json:"closes,omitempty"`

	Input   Cursor `json:"input,omitzero"`
	Control Cursor `json:"control,omitzero"`
	// Refusal turns away the input that was waiting when the session failed or was forced shut.
	Refusal *Refusal `json:"refusal,omitempty"`
	// Owed are results that a change of state has decided and that may not have been sent.
	Owed []Owed `json:"owed,omitempty"`
	// Awaited are the keys of the events that have left their queues without a result, and so without a [Note].
	Awaited []string `json:"awaited,omitempty"`
	// Notes may not be in the audit record yet. They must be before the record is written again.
	Notes []Note `json:"notes,omitempty"`
	// Purges are the keys of those under way. Spoilt are the first and the last run of the workflow that they have ended.
	Purges []string `json:"purges,omitempty"`
	Spoilt []string `json:"spoilt,omitempty"`

	// Usage has yet to be filed. All of it is under the present labels.
	Usage usage.Meter `json:"usage,omitzero"`

	Trouble Trouble `json:"trouble,omitzero"`
	// EmitsPaidAt is when the events that the sandbox has emitted will have been within its rate.
	EmitsPaidAt time.Time `json:"emitsPaidAt,omitzero"`
}

// Life is the part of a record that starts afresh each time the session is opened.
type Life struct {
	// OpenedBy is the [WorkKey] of the event that opened it.
	OpenedBy string    `json:"openedBy,omitempty"`
	OpenedAt time.Time `json:"openedAt,omitzero"`
	// Inherited is the last input sequence from before it opened.
	Inherited   uint64            `json:"inherited,omitempty"`
	Profile     string            `json:"profile,omitempty"`
	IdleTimeout time.Duration     `json:"idleTimeout,omitempty"`
	DozeFor     time.Duration     `json:"dozeFor,omitempty"`
	MaxLifetime time.Duration     `json:"maxLifetime,omitempty"`
	MaxAsleep   time.Duration     `json:"maxAsleep,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`

	Deadline Deadline `json:"deadline,omitzero"`
	// Paused is the depth that the session rests at until it is resumed, or empty. With AutoResume, any use does that.
	Paused     string `json:"paused,omitempty"`
	AutoResume bool   `json:"autoResume,omitempty"`

	// Purged says that a purge has erased all that it could.
	Purged bool `json:"purged,omitempty"`

	// LifetimeChosen says that MaxLifetime is not one that nobody asked for.
	LifetimeChosen bool `json:"lifetimeChosen,omitempty"`
	// RenewedLifetime is the MaxLifetime that the profile's own became when it started again after a restore.
	RenewedLifetime time.Duration `json:"renewedLifetime,omitempty"`
	// Namespace and Container are kept because the profile may change under a sandbox.
	Namespace string `json:"namespace,omitempty"`
	Container string `json:"container,omitempty"`
	Ephemeral bool   `json:"ephemeral,omitempty"`
	// ContainerEnv and Volumes go into the claim.
	ContainerEnv []events.ContainerVariable `json:"containerEnv,omitempty"`
	Volumes      []events.Volume            `json:"volumes,omitempty"`
	// Spare is the id of the spare that the sandbox began as. It is written before the spare is marked.
	Spare string `json:"spare,omitempty"`
	// Resources are those that the sandbox has been granted. Resizing says that it may have others.
	Resources events.Resources `json:"resources,omitzero"`
	Resizing  bool             `json:"resizing,omitempty"`
	// Unfit says that the sandbox is to be deleted, as one is that failed the bind check, and OnDemand
	// that the next is not to come from the pool. DiscardedAt is when the last was.
	Unfit       bool      `json:"unfit,omitempty"`
	OnDemand    bool      `json:"onDemand,omitempty"`
	DiscardedAt time.Time `json:"discardedAt,omitzero"`
	// Amended says that the claim may lack the session's present labels or lifetime.
	Amended bool `json:"amended,omitempty"`
	// AmendAt is when to try again to give it them, AmendPause after the last failure.
	AmendAt    time.Time     `json:"amendAt,omitzero"`
	AmendPause time.Duration `json:"amendPause,omitempty"`

	// Seed is the id of the snapshot that the workspace has yet to be filled from, before anything
	// sees it. ForkedBy names the event that asked for that, if one did.
	Seed     string `json:"seed,omitempty"`
	ForkedBy string `json:"forkedBy,omitempty"`
	// Stowed says that the seed is the session's own workspace, as it fell asleep.
	Stowed bool `json:"stowed,omitempty"`
	// Stowing is the id of a snapshot to sleep as, from before it is begun until the workspace is known
	// to have outlasted it. In a record from a backup, it may be all that is left of that.
	Stowing string `json:"stowing,omitempty"`
	// Base is the id of the snapshot that the workspace was last taken as or restored from, and
	// Likeness what is known of how they compare.
	Base     string   `json:"base,omitempty"`
	Likeness Likeness `json:"likeness,omitempty"`
	// Transfer is replaced, and never changed in place.
	Transfer *events.Transfer `json:"transfer,omitempty"`

	// Workspace, Pod and Journal identify the sandbox, pod and runner journal last attached to.
	// They are written before any work is handed over.
	Workspace string `json:"workspace,omitempty"`
	Pod       string `json:"pod,omitempty"`
	Journal   string `json:"journal,omitempty"`
	Storage   string `json:"storage,omitempty"`
	Hostname  string `json:"hostname,omitempty"`
	// Restarts is how often that pod's runner had then been started again.
	Restarts int32 `json:"restarts,omitempty"`
	// Runner is the id of the runner's process.
	Runner string `json:"runner,omitempty"`
	Pin    Pin    `json:"pin,omitzero"`
	// Dozed is the time dozing, Awake all other time with a pod, and Asleep the time suspended, up to
	// the last change of state.
	Awake  time.Duration `json:"awake,omitempty"`
	Dozed  time.Duration `json:"dozed,omitempty"`
	Asleep time.Duration `json:"asleep,omitempty"`

	// DozedAt is when the present sleep began, if that was with a doze. SuspendAt is when the doze ends.
	DozedAt   time.Time `json:"dozedAt,omitzero"`
	SuspendAt time.Time `json:"suspendAt,omitzero"`
	// Node is where the session last dozed. Shrunk says that its pod may lack its requests since.
	Node   string `json:"node,omitempty"`
	Shrunk bool   `json:"shrunk,omitempty"`
	// Moving says why it is to suspend at its next quiet moment.
	Moving string `json:"moving,omitempty"`

	// ActiveAt is when the idle period began.
	ActiveAt time.Time `json:"activeAt,omitzero"`
	// WantedAt is when an event last failed to wake the session through no fault of its own.
	WantedAt time.Time `json:"wantedAt,omitzero"`
	// Wake says that activity has asked for a sandbox.
	Wake bool `json:"wake,omitempty"`
	// Waker is the trace of the event that a sandbox is wanted for, until it has started or failed to.
	Waker Trace `json:"waker,omitzero"`
	// Unfinished are the keys of work that the runner has started and that has no result.
	Unfinished []string `json:"unfinished,omitempty"`
	// Stops are the suspends and closes that will be answered when their state is reached.
	Stops []Stop `json:"stops,omitempty"`
	// WaitingFor describes the first one that cannot be accepted yet.
	WaitingFor *events.Wait `json:"waitingFor,omitempty"`
	// Alarms are soonest first. What each is to send is in its ledger entry.
	Alarms []events.Alarm `json:"alarms,omitempty"`
}

// Trace is an event's traceparent and tracestate.
type Trace struct {
	Parent string `json:"parent,omitempty"`
	State  string `json:"state,omitempty"`
}

// Cursor is a session's place in a log. Each message up to Sequence is answered, or is listed
// in the record as unfinished or as a stop.
type Cursor struct {
	// Log is the id of the log that the sequences belong to.
	Log      string `json:"log,omitempty"`
	Sequence uint64 `json:"sequence,omitempty"`
	// Ahead are later messages that were dealt with out of turn.
	Ahead []uint64 `json:"ahead,omitempty"`
	// Untrimmed counts the messages up to Sequence that are still in the log.
	Untrimmed int64 `json:"untrimmed,omitempty"`
}

// Refusal rejects input up to a sequence.
type Refusal struct {
	Through uint64 `json:"through"`
	// Control is the same for work in the control log.
	Control uint64 `json:"control,omitempty"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Stop is an accepted session.suspend or session.close.
type Stop struct {
	Key   string `json:"key"`
	Close bool   `json:"close,omitempty"`
	Doze  bool   `json:"doze,omitempty"`
	// Deadline says that the deadline asked for it, and no event.
	Deadline bool `json:"deadline,omitempty"`
}

// Owed is a result for the ledger entry with a key.
type Owed struct {
	Key string `json:"key"`
	// Others are owed the same, which may be too large to keep once for each.
	Others []string      `json:"others,omitempty"`
	Result events.Result `json:"result"`
}

// PayFirst takes the first key off what is owed.
func (r *Record) PayFirst() {
	if first := r.Owed[0]; len(first.Others) > 0 {
		r.Owed = slices.Concat([]Owed{{Key: first.Others[0], Others: first.Others[1:], Result: first.Result}}, r.Owed[1:])
	} else {
		r.Owed = r.Owed[1:]
	}
}

// Remembered is how long after a close its session's record and ids are kept.
const Remembered = 7 * 24 * time.Hour

// NoteClose adds to Closes. The closes of one day share an entry, the last of them, and of those
// that are past remembering only the last is kept.
func (r *Record) NoteClose(now time.Time) {
	const day = 24 * time.Hour
	r.Closes = slices.DeleteFunc(r.Closes, func(t time.Time) bool { return t.Truncate(day).Equal(now.Truncate(day)) })
	for len(r.Closes) > 1 && now.Sub(r.Closes[1]) > Remembered {
		r.Closes = r.Closes[1:]
	}
	r.Closes = append(r.Closes, now)
}

// Status describes the session to users. ok is false if it has never been opened.
func (r *Record) Status(address events.Address) (status events.Status, ok bool) {
	return events.Status{
		Tenant: address.Tenant, Session: address.Session, StateChange: r.Change,
		Profile: r.Profile, Labels: r.Labels, Resources: r.Resources,
		IdleTimeout: events.Duration(r.IdleTimeout), MaxLifetime: events.Duration(r.MaxLifetime),
		MaxAsleep: events.Duration(r.MaxAsleep), OpenedAt: r.OpenedAt, ChangedAt: r.ChangedAt, ClosesAt: r.ClosesAt(),
		Awake: events.Duration(r.Awake.Round(time.Millisecond)), Asleep: events.Duration(r.Asleep.Round(time.Millisecond)),
		DozeFor: events.Duration(r.DozeFor), Dozed: events.Duration(r.Dozed.Round(time.Millisecond)), SuspendsAt: r.SuspendAt, Moving: r.Moving,
		Ephemeral: r.Ephemeral, Hostname: r.Hostname, Alarms: r.Alarms, WaitingFor: r.WaitingFor, Transfer: r.Transfer,
		Annotations: r.Annotations, Deadline: r.Deadline.status(), Paused: r.Paused != "", AutoResume: r.AutoResume,
	}, r.Change.State != ""
}

// Stamp is embedded in each stored value.
type Stamp struct {
	Version int `json:"version"`
	// Revision is the one that was last read or written, and zero for a new key.
	Revision uint64 `json:"-"`
}

// Stamped gives the store the stamp of any value.
func (s *Stamp) Stamped() *Stamp { return s }
