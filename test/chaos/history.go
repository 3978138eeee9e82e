package chaos

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// What a producer sends.
const (
	kindExec       = "exec"
	kindBackground = "background"
	kindTurn       = "turn"
	kindInput      = "input"
	kindCancel     = "cancel"
	kindOpen       = "open"
	kindSuspend    = "suspend"
	kindDoze       = "doze"
	kindProbe      = "probe"
	kindClose      = "close"
	kindGarbage    = "garbage"
	kindSnapshot   = "snapshot"
	kindRollback   = "rollback"
	kindFork       = "fork"
)

// The outcomes of the contract, and the checker's own for a dead letter.
const (
	outcomeOK        = "ok"
	outcomeFailed    = "failed"
	outcomeCancelled = "cancelled"
	outcomeLost      = "lost"
	outcomeRejected  = "rejected"
	outcomeDead      = "dead letter"

	reasonStore    = "snapshot_store"
	reasonDiskFull = "disk_full"
)

// history is all that the checker knows. Its lock covers everything that it points to.
type history struct {
	sync.Mutex
	sessions []*session
	events   map[string]*event
	commands int
	faults   []*fault
	// marks are in the order in which each workspace's file has them.
	marks []*mark
	// strays are answers and marks with an id that was never sent.
	strays []string
	// These are sets of pods, by UID: those seen as spares, and with a stream of either kind.
	spares, direct, exec map[string]bool
	// logs are by their first lines. copies counts those that were met again on another volume.
	logs   map[string]*logbook
	copies int

	kept []*kept
	// objects are those that the store last listed. collected counts those that have gone, and verified
	// the times that a snapshot was read whole.
	objects             map[string]bool
	collected, verified int
	// noted are violations that were found on the way.
	noted []Violation
}

type session struct {
	name string
	// stows says that it sleeps as a snapshot, and branches that it rolls back and forks.
	stows, branches bool
	// events are in stream order, since each is acknowledged before the next is sent.
	events []*event
	states []stateChange
}

// event is one source and id, however often it was sent.
type event struct {
	id, kind string
	session  *session
	body     []byte
	// place is its index among the session's events, and life counts the closes before it.
	place, life int
	// wants is the outcome that it is meant to have.
	wants string
	// interrupted says that a cancel or a forced close was sent before it had its answer.
	interrupted bool
	// frozen says that a forced doze was sent while it ran.
	frozen bool

	sentAt time.Time
	// sequence is from the stream's first acknowledgement, and zero without one.
	sequence uint64
	// copies counts the duplicates. askedAt is when the last was sent that came after an answer.
	copies  int
	askedAt time.Time

	answers  []answer
	starts   []*mark
	finished bool
	// found is the state in which a probe found the resident process.
	found string
	// digest is that of the files that it found, which is to be among those expected, if there are any.
	digest   string
	expected []string

	// listener is the command that an input is for, and heard when that was seen to read it.
	listener *event
	heard    []time.Time
	// overtaken says that it read later input first. lastHeard, of a listener, is the highest place that it has read.
	overtaken bool
	lastHeard int
}

type answer struct {
	at time.Time
	result
}

type result struct{ Outcome, Reason, Message, Stdout, Snapshot string }

type stateChange struct {
	at                              time.Time
	State, Reason, Message, Sandbox string
}

// mark is the line that a command writes as it starts.
type mark struct {
	event          *event
	workspace, pod string
	seenAt         time.Time
}

func newHistory(sessions int) *history {
	h := &history{events: map[string]*event{}, logs: map[string]*logbook{}, spares: map[string]bool{}, direct: map[string]bool{}, exec: map[string]bool{}}
	for i := range sessions {
		h.sessions = append(h.sessions, &session{name: fmt.Sprintf("s%02d", i+1), stows: i%4 == 1, branches: i%4 == 3})
	}
	return h
}

func (e *event) isCommand() bool {
	return e.kind == kindExec || e.kind == kindBackground || e.kind == kindTurn || e.kind == kindProbe
}

// waiting says that the event, or a duplicate of it, has yet to be answered.
func (e *event) waiting() bool {
	return len(e.answers) == 0 || e.answers[len(e.answers)-1].at.Before(e.askedAt)
}

func (e *event) had(outcome string) bool {
	return slices.ContainsFunc(e.answers, func(a answer) bool { return a.Outcome == outcome })
}

func (r result) String() string {
	return strings.TrimSpace(r.Outcome + " " + r.Reason + " " + r.Message)
}

// locked reads or changes the history.
func (h *history) locked(f func()) {
	h.Lock()
	defer h.Unlock()
	f()
}

// holds makes a condition that is tested under the lock.
func (h *history) holds(condition func() bool) func() bool {
	return func() bool {
		h.Lock()
		defer h.Unlock()
		return condition()
	}
}

func (h *history) commandCount() int {
	h.Lock()
	defer h.Unlock()
	return h.commands
}

// running returns the marks of the commands that have started, and have neither ended nor been answered.
func (h *history) running() (marks []*mark) {
	h.Lock()
	defer h.Unlock()
	for _, m := range h.marks {
		if !m.event.finished && len(m.event.answers) == 0 {
			marks = append(marks, m)
		}
	}
	return marks
}

// dozing returns the last mark of each session that dozes.
func (h *history) dozing() []*mark {
	return h.lastMarks(func(s *session) bool { return s.isIn("dozing") })
}

// transferring returns that of each whose files are likely to be on their way to the store, or from it.
func (h *history) transferring() []*mark {
	return h.lastMarks(func(s *session) bool {
		n := len(s.events)
		return s.stows && s.isIn("suspending", "resuming") || n > 0 && s.events[n-1].usesSnapshot() && s.events[n-1].waiting()
	})
}

func (s *session) isIn(states ...string) bool {
	return len(s.states) > 0 && slices.Contains(states, s.states[len(s.states)-1].State)
}

func (h *history) lastMarks(of func(*session) bool) (marks []*mark) {
	h.Lock()
	defer h.Unlock()
	for _, s := range h.sessions {
		if !of(s) {
			continue
		}
		for _, e := range slices.Backward(s.events) {
			if len(e.starts) > 0 {
				marks = append(marks, e.starts[0])
				break
			}
		}
	}
	return marks
}

// writeTimeline writes everything in order of time, to be read beside the services' logs.
func (h *history) writeTimeline(path string) error {
	h.Lock()
	defer h.Unlock()
	var lines []string
	note := func(at time.Time, format string, args ...any) {
		lines = append(lines, at.UTC().Format("2006-01-02T15:04:05.000Z ")+fmt.Sprintf(format, args...)+"\n")
	}
	for _, f := range h.faults {
		note(f.start, "FAULT %s", f)
		note(f.end, "FAULT ended: %s", f)
	}
	for _, s := range h.sessions {
		for _, c := range s.states {
			note(c.at, "%s is %s on %s %s %s", s.name, c.State, c.Sandbox, c.Reason, c.Message)
		}
		for _, e := range s.events {
			note(e.sentAt, "%s sent: %s, sequence %d, %d duplicates", e.id, e.kind, e.sequence, e.copies)
			for _, m := range e.starts {
				note(m.seenAt, "%s started in pod %s on %s %s", e.id, m.pod, m.workspace, e.found)
			}
			for _, at := range e.heard {
				note(at, "%s was read", e.id)
			}
			for _, a := range e.answers {
				note(a.at, "%s answered: %s", e.id, a.result)
			}
		}
	}
	slices.Sort(lines)
	return os.WriteFile(path, []byte(strings.Join(lines, "")), 0o644)
}
