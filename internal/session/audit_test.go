package session_test

import (
	"reflect"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// This file holds each event to its promises, by what can be seen from outside the core: the
// messages sent, the results published, and the work that a runner starts.

type audit struct {
	// violation is the first promise that was not kept.
	violation string
	sent      []sent
	// fates are by the key of a source and id.
	fates map[string]fate
	// lastStarted is the sequence of the last work to start in its turn.
	lastStarted uint64
	// lastFence is the highest that any workflow has given out.
	lastFence uint64
	// attachedAt is the index of the latest report when a runner was last reached.
	attachedAt int

	// cancelled says that a workflow has been cancelled, and emptied that a volume has been, in place.
	cancelled, emptied bool
	// resumed says that a sandbox has been, from outside.
	resumed bool
	// strayCopy says that a superseded task has committed a snapshot.
	strayCopy bool
	// The reaper is left a sandbox that the cluster refused to delete, and a ticket that a task took
	// after it was superseded.
	refusedDelete, strayTicket bool
}

type sent struct {
	*message
	// result is its own. It is also answered by that of a duplicate.
	result            *events.Result
	answered, started bool
}

type fate struct {
	// result is the first that was not a rejection.
	result  *events.Result
	started bool
	// cancelled says that a cancel has been told that it took effect.
	cancelled bool
	// wake is the id of the event that its alarm has sent.
	wake string
	// shown says that the audit record has had it as running. noted counts the entries of its end.
	shown                  bool
	noted, notedRejections int
}

func (a *audit) promise(kept bool, name, otherwise string) {
	if !kept && a.violation == "" {
		a.violation = name + ": " + otherwise
	}
}

func (a *audit) find(log string, sequence uint64) *sent {
	return &a.sent[slices.IndexFunc(a.sent, func(s sent) bool { return s.Cause.Sequence == sequence && s.log == log })]
}

// unanswered returns the last message without an answer, or nil.
func (a *audit) unanswered() *message {
	for _, s := range slices.Backward(a.sent) {
		if !s.answered {
			return s.message
		}
	}
	return nil
}

func (w *world) checkResult(entry *record.Entry, log string, cause events.Cause) {
	s, result := w.find(log, cause.Sequence), entry.Result
	f, rejected := w.fates[s.key], result.Outcome == events.OutcomeRejected
	w.promise(s.result == nil || reflect.DeepEqual(s.result, result), answered, "an event's result has changed")
	w.promise(entry.Cause.Digest == cause.Digest, answered, "an event has the result of other work with its id")
	w.promise(!rejected || !s.started, judged, "work that has started is rejected")
	w.promise(s.Refusal == nil || result.Outcome != events.OutcomeOK, judged, "an invalid event is answered ok")
	w.promise(result.Reason != events.ReasonExpired || w.reached(s.Expires), judged, "an event is rejected before it expires")
	w.checkSnapshotResult(s, result)
	w.checkSteered(s, result)
	if !rejected && result.Reason != events.ReasonUnprocessable {
		w.promise(f.result == nil || reflect.DeepEqual(f.result, result), once, "a duplicate has a result of its own")
		f.result = result
	}
	if s.Request != nil && events.TraitsOf(s.Request.Type()).Work && s.Request.Type() != events.TypeSnapshotCreate && s.Request.Type() != events.TypeProcessList {
		w.promise(result.Outcome != events.OutcomeOK || f.started, answered, "work that never started is answered ok")
	}
	s.result, w.fates[s.key] = result, f

	reused := false
	for i := range w.sent {
		if other := &w.sent[i]; other.key == s.key {
			same := other.Cause.Digest == cause.Digest
			other.answered, reused = other.answered || same, reused || !same
		}
	}
	w.promise(result.Reason != events.ReasonIDReused || reused, judged, "an id that was used once is said to be reused")
	if cancel, is := s.Request.(*events.Cancel); is && result.Outcome == events.OutcomeOK && result.Reason == "" {
		key := record.WorkKey(cancel.Source, cancel.ID)
		target := w.fates[key]
		target.cancelled = true
		w.fates[key] = target
	}
}

func (a *attempt) checkStart(r *runner, entry *record.Entry) {
	s, f := a.find(entry.Log, entry.Cause.Sequence), a.fates[entry.Key]
	a.checkInput(r, s)
	a.promise(!f.started, once, "work has started twice")
	// A superseded task may still reach the runner with what it had decided, until its successor does.
	if !a.abandoned {
		a.promise(!f.cancelled, cancelsHold, "work starts after it was cancelled")
		a.promise(s.result == nil && f.result == nil, once, "work starts after its result")
	}
	a.promise(s.result == nil || s.result.Outcome != events.OutcomeRejected, judged, "work starts after it was rejected")
	a.promise(s.Expires.IsZero() || !entry.HandedAt.After(s.Expires), judged, "work is handed over after it expired")
	takesTurn := !events.Overtakes(s.Request)
	if takesTurn {
		a.promise(entry.Cause.Sequence > a.lastStarted, inOrder, "work starts after later work")
		a.lastStarted = entry.Cause.Sequence
	}
	if profile, _ := a.Resolve(address.Tenant, a.record.Profile); takesTurn && !profile.Concurrent {
		holds := func(work work) bool { return !work.background && a.fates[work.key].result == nil }
		a.promise(!slices.ContainsFunc(r.running, holds), inOrder, "work starts before the one ahead of it has ended")
	}
	a.promise(a.holdsFiles(a.boxes[a.editor.Incarnation]), workspaceSurvives, "work runs in a workspace that is not the session's")
	s.started, f.started = true, true
	a.fates[entry.Key] = f
}

// dueAt is when the alarm that a message asks for is to go off, or zero.
func (m *message) dueAt() time.Time {
	wake, is := m.Request.(*events.SessionWake)
	switch {
	case !is:
		return time.Time{}
	case wake.After != nil:
		return m.storedAt.Add(time.Duration(*wake.After))
	}
	return wake.At
}

func (a *attempt) checkAlarm(entry *record.Entry, wake message) {
	f := a.fates[entry.Key]
	a.promise(a.reached(a.find(entry.Log, entry.Cause.Sequence).dueAt()), alarmsRing, "an alarm goes off early")
	// One that is sent again is a duplicate, and so does nothing.
	a.promise(f.wake == "" || f.wake == wake.Cause.ID, alarmsRing, "an alarm goes off twice")
	a.promise(!f.cancelled || a.abandoned, cancelsHold, "an alarm goes off after it was cancelled")
	f.wake = wake.Cause.ID
	a.fates[entry.Key] = f
}

// checkAlarmsWait requires of a session at rest that each alarm of its present life has a timer.
func (w *world) checkAlarmsWait() {
	for _, s := range w.sent {
		f, due := w.fates[s.key], s.dueAt()
		if due.IsZero() || s.result == nil || s.result.Outcome != events.OutcomeOK || f.wake != "" {
			continue
		}
		// A cancel that was cut off after it took effect is answered as one that came late.
		if slices.ContainsFunc(w.sent, func(other sent) bool { return other.cancels(s.message) }) {
			continue
		}
		if entry := w.ledger[s.key]; entry.Cause.Sequence == s.Cause.Sequence && !entry.SettledAt.Before(w.record.OpenedAt) {
			w.promise(!w.wakeAt.IsZero() && !w.wakeAt.After(due), alarmsRing, "no timer is set for an alarm")
		}
	}
}

func (m *message) cancels(target *message) bool {
	cancel, is := m.Request.(*events.Cancel)
	return is && cancel.ID == target.Cause.ID
}
