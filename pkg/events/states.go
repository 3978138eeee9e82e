package events

// State is where a session stands. Later releases may add more.
type State string

// The states of a session.
const (
	StateQueued     State = "queued"
	StateStarting   State = "starting"
	StateRunning    State = "running"
	StateIdle       State = "idle"
	StateDozing     State = "dozing"
	StateSuspending State = "suspending"
	StateSuspended  State = "suspended"
	StateResuming   State = "resuming"
	StateFailed     State = "failed"
	StateClosing    State = "closing"
	StateClosed     State = "closed"
)

// A stateTrait is something that is true of some states.
type stateTrait uint8

const (
	hasPod stateTrait = 1 << iota
	takesWork
	holdsSlot
	starts
	sleeps
	ends
	passes
)

// stateTable says what each state means. Code asks it rather than naming states.
var stateTable = []struct {
	state  State
	traits stateTrait
}{
	{StateQueued, holdsSlot | passes},
	{StateStarting, holdsSlot | hasPod | starts | passes},
	{StateRunning, holdsSlot | hasPod | takesWork},
	{StateIdle, holdsSlot | hasPod | takesWork},
	{StateDozing, holdsSlot | hasPod},
	{StateSuspending, holdsSlot | hasPod | passes},
	{StateSuspended, sleeps},
	{StateResuming, holdsSlot | hasPod | starts | passes},
	{StateFailed, sleeps},
	{StateClosing, holdsSlot | ends | passes},
	{StateClosed, ends},
}

// States returns every state.
func States() (states []State) {
	for _, row := range stateTable {
		states = append(states, row.state)
	}
	return states
}

func (s State) has(trait stateTrait) bool {
	for _, row := range stateTable {
		if row.state == s {
			return row.traits&trait != 0
		}
	}
	return false
}

// HasPod reports whether a session in this state has a pod, or one on its way in or out.
func (s State) HasPod() bool { return s.has(hasPod) }

// TakesWork reports whether its runner is there to be given work.
func (s State) TakesWork() bool { return s.has(takesWork) }

// HoldsSlot reports whether it has, or waits for, a slot of its tenant's quota of awake sessions.
func (s State) HoldsSlot() bool { return s.has(holdsSlot) }

// Starts reports whether it is waiting for its pod.
func (s State) Starts() bool { return s.has(starts) }

// Sleeps reports whether it is open, and without a pod until its next event.
func (s State) Sleeps() bool { return s.has(sleeps) }

// Ends reports whether it is closed, or on its way there.
func (s State) Ends() bool { return s.has(ends) }

// Passes reports whether it is on its way to another state, so that a long stay is worth a look.
func (s State) Passes() bool { return s.has(passes) }
