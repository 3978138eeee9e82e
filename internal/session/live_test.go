package session_test

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// This file is the world's part in work that goes beside the queue, and what it requires of that.

const inputHolds = "input holds"

// readsAtOnce is the one command whose input need not wait.
const readsAtOnce = "cat"

var tooLate = events.Result{Outcome: events.OutcomeFailed, Reason: events.ReasonAlreadyFinished}

// steer is what a runner does with an event about its processes.
func (r *runner) steer(start inbox.Start, target string) {
	i := slices.IndexFunc(r.running, func(work work) bool { return work.key == target })
	switch eventType := start.Request.Type(); {
	case eventType == events.TypeProcessList:
	case i < 0:
		r.put(item{key: start.Key, outcome: &tooLate})
		return
	case eventType == events.TypeProcessSignal:
		defer r.end(target, events.Result{Outcome: events.OutcomeFailed, Reason: "signal"})
	case !r.running[i].reads:
		r.running = append(r.running, work{key: start.Key, name: start.ID, background: true, writesTo: target})
		return
	}
	r.put(item{key: start.Key, outcome: &ok})
}

// writing returns the input that a command has yet to read, or nil.
func (r *runner) writing(target string) *work {
	if i := slices.IndexFunc(r.running, func(work work) bool { return work.writesTo == target }); i >= 0 {
		return &r.running[i]
	}
	return nil
}

func (m *message) steers() bool { return m.Request != nil && events.TraitsOf(m.Request.Type()).Steers }

// feeds returns the key of the command that a message is input for, or "".
func (m *message) feeds() string {
	if input, is := m.Request.(*events.ProcessInput); is {
		return record.WorkKey(input.Source, input.ID)
	}
	return ""
}

// waits reports whether a message is the first with its id, and has neither started nor been answered.
func (w *world) waits(s *sent) bool {
	first := slices.IndexFunc(w.sent, func(other sent) bool { return other.key == s.key })
	entry := w.ledger[s.key]
	return w.sent[first].message == s.message && !s.started && !s.answered && (entry == nil || entry.Result == nil)
}

// checkInput looks at work that is about to start.
func (a *attempt) checkInput(r *runner, s *sent) {
	target := s.feeds()
	if target == "" {
		return
	}
	a.promise(!a.fates[s.key].started, once, "input is written twice")
	a.promise(r.writing(target) == nil || a.fates[r.writing(target).key].result != nil, inputHolds, "a command is given two inputs at once")
	for i := range a.sent {
		if other := &a.sent[i]; other.feeds() == target && other.storedAt.After(s.storedAt) && other.started {
			a.promise(false, inputHolds, "input is written after later input")
		}
	}
}

// checkSteered looks at the result of an event that no runner has seen.
func (w *world) checkSteered(s *sent, result *events.Result) {
	if !s.steers() || w.fates[s.key].started || result.Outcome != events.OutcomeFailed || s.result != nil || w.fates[s.key].result != nil {
		return
	}
	source, id := events.TargetOf(s.Request)
	for i := range w.sent {
		command := &w.sent[i]
		if command.key == record.WorkKey(source, id) && command.storedAt.Before(s.storedAt) && command.Event.Type() == events.TypeExec {
			w.promise(!w.waits(command), inputHolds, "it fails while its command is queued")
		}
	}
}

// checkNothingIsHeldUp looks at an awake session that has done all it can before some work ends.
func (a *attempt) checkNothingIsHeldUp() {
	r := a.stream()
	if len(a.transfers) > 0 || len(r.running) >= runnerCapacity || a.inbox.Ending() || a.stirred || a.reply != nil {
		return
	}
	for i := range a.sent {
		switch s := &a.sent[i]; {
		case s.result != nil && (s.log != a.input.id || s.Cause.Sequence <= a.editor.Input.Sequence):
		case s.Request != nil && (events.TraitsOf(s.Request.Type()).Replaces || events.TraitsOf(s.Request.Type()).Alone):
			// A duplicate, or one that is read again after a crash, is not known for one until its turn.
			return
		case !a.waits(s) || !events.Overtakes(s.Request):
		case !s.steers():
			a.promise(!events.TraitsOf(s.Request.Type()).Work, inOrder, "work that takes no turn waits for one")
		case s.feeds() != "":
			runs := slices.ContainsFunc(r.running, func(work work) bool { return work.key == s.feeds() })
			a.promise(!runs || r.writing(s.feeds()) != nil, inputHolds, "a running command does not get its input")
		}
	}
}

// readInput has a command read at last, if more input is waiting for that. It reports whether one did.
func (w *world) readInput() bool {
	r := w.runner()
	for i := range w.sent {
		s := &w.sent[i]
		if r != nil && !r.frozen && s.feeds() != "" && !s.answered && !w.fates[s.key].started && r.writing(s.feeds()) != nil {
			input := *r.writing(s.feeds())
			w.note(seen, "%s is read", input.name)
			return r.end(input.key, ok)
		}
	}
	return false
}

var (
	listeners = []string{
		`exec {"command":"cat","stdinOpen":true}`, `exec {"command":"make","stdinOpen":true}`,
		`exec {"command":"cat","stdinOpen":true,"queue":false}`, `exec {"command":"serve","stdinOpen":true,"background":true,"keepAwake":false}`,
	}
	besideWork = []string{
		`exec {"command":"true","queue":false}`, `exec {"command":"make","queue":false} control`, `file.read {"path":"f","queue":false}`,
		`file.write {"path":"f","queue":false,` + anObject + `}`, `process.list {}`,
	}
	steering = []string{
		`process.input {%s,"text":"x"}`, `process.input {%s,"text":"x"}`, `process.input {%s,"text":"x"}`, `process.input {%s,"text":"x"} control`,
		`process.input {%s,` + anObject + `}`, `process.input {%s,"text":"x"} expirytime=SOON`, `process.signal {%s,"signal":"TERM"}`, `process.list {%s}`,
	}
)

// steerOne sends a few events for the latest command that takes input, which may be a new one.
func steerOne(w *world, n int) {
	switch n % 4 {
	case 0:
		sending(listeners)(w, n/4)
	case 1:
		w.setToWork(n/4, listeners)
	}
	for _, s := range slices.Backward(w.sent) {
		if exec, is := s.Request.(*events.Exec); is && exec.StdinOpen {
			for i := range 1 + n/16%4 {
				sending([]string{fmt.Sprintf(pick(n>>(6+3*i), steering...), `"id":`+strconv.Quote(s.Cause.ID))})(w, 0)
			}
			return
		}
	}
}
