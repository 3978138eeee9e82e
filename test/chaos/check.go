package chaos

import (
	"fmt"
	"slices"
)

// The kinds of violation. Any one fails the run.
const (
	unanswered    = "unanswered"
	ranTwice      = "ran_twice"
	outOfOrder    = "out_of_order"
	leaked        = "leaked"
	lostUnharmed  = "lost_unharmed"
	wrongAnswer   = "wrong_answer"
	workspaceLost = "workspace_lost"
	stayedAwake   = "stayed_awake"
	crashed       = "crashed"
	leftFrozen    = "left_frozen"
	lostByDoze    = "lost_by_doze"
	givenTwice    = "given_twice"
	spareLeaked   = "spare_leaked"
	inputDoubled  = "input_doubled"
	inputLost     = "input_lost"
	wrongFiles    = "wrong_files"
	unreadable    = "unreadable"
)

// Violation is a broken promise.
type Violation struct {
	Kind string `json:"kind"`
	// Subject is an event's id, a session or an object.
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
}

func (v Violation) String() string { return fmt.Sprintf("%s: %s %s", v.Kind, v.Subject, v.Detail) }

// check compares what was sent with the answers and the workspaces.
func (h *history) check() (violations []Violation) {
	for _, s := range h.sessions {
		for _, e := range s.events {
			for _, check := range []func(*event) (kind, detail string){checkAnswered, checkOnce, checkAnswer, h.checkLost, checkInput, checkFiles, h.checkStoreFailure, h.checkFullDisk} {
				if kind, detail := check(e); kind != "" {
					violations = append(violations, Violation{kind, e.id, detail})
				}
			}
		}
	}
	for _, stray := range h.strays {
		violations = append(violations, Violation{wrongAnswer, stray, "belongs to nothing that was sent"})
	}
	return slices.Concat(violations, h.noted, h.checkOrder(), h.checkWorkspaces(), h.checkSandboxes(), h.checkProcesses())
}

func checkAnswered(e *event) (kind, detail string) {
	switch {
	case e.sequence == 0:
		return unanswered, "was never acknowledged by the stream"
	case len(e.answers) == 0:
		return unanswered, fmt.Sprintf("(%s) was acknowledged as sequence %d, and has no answer", e.kind, e.sequence)
	case e.waiting():
		return unanswered, "was sent again, and its result was not"
	}
	return "", ""
}

func checkOnce(e *event) (kind, detail string) {
	if len(e.starts) > 1 {
		return ranTwice, fmt.Sprintf("started %d times, first in pod %s and then in pod %s", len(e.starts), e.starts[0].pod, e.starts[1].pod)
	}
	return "", ""
}

// checkAnswer holds a result against what the command left behind. Work that was cancelled
// though nobody asked for that was slept on. Frozen work is for checkProcesses.
func checkAnswer(e *event) (kind, detail string) {
	// A rejection may be followed by another attempt's result.
	answers := slices.DeleteFunc(slices.Clone(e.answers), func(a answer) bool { return a.Outcome == outcomeRejected })
	if len(answers) == 0 {
		if len(e.answers) > 0 && len(e.starts) > 0 {
			return wrongAnswer, "was rejected, yet it ran"
		}
		return "", ""
	}
	first := answers[0].result
	if i := slices.IndexFunc(answers, func(a answer) bool { return a.result != first }); i >= 0 {
		return wrongAnswer, fmt.Sprintf("was answered %q, and then %q", first, answers[i].result)
	}
	switch {
	case first.Outcome == outcomeLost, first.Reason == reasonStore, first.Reason == reasonDiskFull, first.Outcome == outcomeCancelled && (e.interrupted || e.frozen):
	case e.kind == kindInput && first.Outcome == outcomeFailed && !e.listener.had(outcomeOK):
	case first.Outcome != e.wants:
		return wrongAnswer, fmt.Sprintf("(%s) was answered %q, not %s", e.kind, first, e.wants)
	case e.isCommand() && !e.finished:
		return wrongAnswer, fmt.Sprintf("was answered %q, and no workspace shows that it ran to its end", first)
	case e.isCommand() && first.Stdout != e.id+"\n":
		return wrongAnswer, fmt.Sprintf("printed its id, and its result has %q", first.Stdout)
	}
	return "", ""
}

// checkLost allows a loss only in a pod that was deleted or had its runner killed.
func (h *history) checkLost(e *event) (kind, detail string) {
	i := slices.IndexFunc(e.answers, func(a answer) bool { return a.Outcome == outcomeLost })
	if i < 0 {
		return "", ""
	}
	for _, f := range h.faults {
		if !f.kind.killsWork || f.start.After(e.answers[i].at) || f.end.Add(momentum).Before(e.sentAt) {
			continue
		}
		// The runner may have died between taking the command and its first line.
		if len(e.starts) == 0 && f.mayHit(e.session) || len(e.starts) > 0 && e.starts[0].pod == f.pod {
			return "", ""
		}
	}
	return lostUnharmed, fmt.Sprintf("was answered %q, though neither its pod nor its runner was killed", e.answers[i].result)
}

// metBy reports whether such a fault was under way between an event and its first answer.
func (h *history) metBy(e *event, such func(*fault) bool) bool {
	return slices.ContainsFunc(h.faults, func(f *fault) bool {
		return !f.end.IsZero() && f.start.Before(e.answers[0].at) && f.end.Add(momentum).After(e.sentAt) && such(f)
	})
}

// checkOrder finds commands that started after a later one. A background command frees the
// queue before it has written its line, so it may be overtaken, though it may not overtake.
func (h *history) checkOrder() (violations []Violation) {
	latest := map[*session]*event{}
	for _, m := range h.marks {
		e := m.event
		switch ahead := latest[e.session]; {
		case m != e.starts[0] || e.had(outcomeRejected):
			// Those are for the other checks.
		case ahead == nil || ahead.place < e.place:
			latest[e.session] = e
		case e.kind != kindBackground:
			violations = append(violations, Violation{outOfOrder, e.id,
				fmt.Sprintf("(sequence %d) started after %s (sequence %d)", e.sequence, ahead.id, ahead.sequence)})
		}
	}
	return violations
}

// checkWorkspaces requires one workspace from each open to its close, and another after that.
func (h *history) checkWorkspaces() (violations []Violation) {
	type life struct {
		session *session
		number  int
	}
	workspaceOf, lifeOf := map[life]string{}, map[string]life{}
	for _, m := range h.marks {
		l := life{m.event.session, m.event.life}
		if earlier, seen := workspaceOf[l]; seen && earlier != m.workspace {
			violations = append(violations, Violation{workspaceLost, m.event.id, fmt.Sprintf("ran on %s, and the command before it on %s", m.workspace, earlier)})
		}
		if earlier, seen := lifeOf[m.workspace]; seen && earlier != l {
			violations = append(violations, Violation{givenTwice, m.event.id,
				fmt.Sprintf("ran on %s, which belongs to life %d of %s", m.workspace, earlier.number, earlier.session.name)})
		}
		workspaceOf[l], lifeOf[m.workspace] = m.workspace, l
	}
	return violations
}

// checkSandboxes finds a sandbox that two sessions have announced, even if only one got to use it.
func (h *history) checkSandboxes() (violations []Violation) {
	holder := map[string]*session{}
	for _, s := range h.sessions {
		for _, change := range s.states {
			if earlier := holder[change.Sandbox]; change.Sandbox != "" && earlier != nil && earlier != s {
				violations = append(violations, Violation{givenTwice, s.name, fmt.Sprintf("was given %s, as was %s", change.Sandbox, earlier.name)})
			}
			holder[change.Sandbox] = s
		}
	}
	return violations
}

// awake returns the sessions that are not asleep.
func (h *history) awake() (violations []Violation) {
	h.Lock()
	defer h.Unlock()
	for _, s := range h.sessions {
		if n := len(s.states); n > 0 && s.states[n-1].State != "suspended" {
			violations = append(violations, Violation{stayedAwake, s.name, "had nothing to do, and is still " + s.states[n-1].State})
		}
	}
	return violations
}
