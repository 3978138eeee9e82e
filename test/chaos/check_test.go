package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// story is a history of one session that is made by hand. Its times are in seconds.
type story struct{ *history }

func at(second int) time.Time { return time.Unix(1000+int64(second), 0) }

func (s story) send(second int, kind string) *event {
	session := s.sessions[0]
	n := len(session.events)
	e := &event{id: fmt.Sprint("e", n), kind: kind, session: session, place: n, wants: outcomeOK, sentAt: at(second), sequence: uint64(n + 1)}
	session.events, s.events[e.id] = append(session.events, e), e
	s.commands++
	return e
}

func (s story) start(second int, e *event) { s.addLine("volume", e.id+" pod", at(second)) }

func (s story) answer(second int, e *event, outcome string) {
	e.answers = append(e.answers, answer{at(second), result{Outcome: outcome, Stdout: e.id + "\n"}})
}

func (s story) finish(second int, e *event) {
	s.addLine("volume", e.id+" end", at(second))
	s.answer(second, e, outcomeOK)
}

func (s story) run(second int, e *event) *event {
	s.start(second, e)
	s.finish(second, e)
	return e
}

func (s story) fault(second int, kind faultKind, victim *event) *fault {
	f := &fault{kind: &kind, start: at(second), end: at(second)}
	if victim != nil {
		f.victim, f.pod = victim.starts[0], victim.starts[0].pod
	}
	s.faults = append(s.faults, f)
	return f
}

// probe runs one in a pod, where it finds the resident in some state.
func (s story) probe(second int, pod, found string) *event {
	e := s.send(second, kindProbe)
	s.addLine("volume", e.id+" "+pod, at(second))
	s.addLine("volume", e.id+" found "+found, at(second))
	s.finish(second, e)
	return e
}

// wakeWith has a second command run on a volume that begins with some lines.
func wakeWith(lines ...string) func(story) {
	return func(s story) {
		first, second := s.send(0, kindExec), s.send(0, kindExec)
		for _, volume := range []struct {
			name  string
			lines []string
		}{{"old", []string{"e0 pod", "e0 end"}}, {"new", append(lines, "e1 later", "e1 end")}} {
			r := &reading{volume: volume.name}
			for _, line := range volume.lines {
				s.readLine(r, line, at(1))
			}
		}
		s.answer(1, first, outcomeOK)
		s.answer(1, second, outcomeOK)
	}
}

func look(digest string, expected ...string) func(story) {
	return func(s story) {
		s.run(1, s.send(0, kindExec)).expected = expected
		s.addLine("volume", "e0 digest "+digest, at(1))
	}
}

func failSnapshot(part string) func(story) {
	return func(s story) {
		s.send(0, kindSnapshot).answers = []answer{{at(2), result{Outcome: outcomeFailed, Reason: reasonStore}}}
		s.fault(1, faultKind{part: part}, nil)
	}
}

// typeInto sends three inputs to a command, which reads those that are named and may then end.
func typeInto(ends bool, read ...string) func(story) {
	return func(s story) {
		listener := s.send(0, kindExec)
		s.start(1, listener)
		for range 3 {
			input := s.send(1, kindInput)
			input.listener = listener
			s.answer(2, input, outcomeOK)
		}
		for _, id := range read {
			s.addLine("volume", id+" heard", at(2))
		}
		if ends {
			s.finish(3, listener)
			return
		}
		s.fault(2, faultKind{killsWork: true}, listener)
		s.answer(3, listener, outcomeLost)
	}
}

func failForRoom(kind faultKind) func(story) {
	return func(s story) {
		s.fault(1, kind, s.run(0, s.send(0, kindExec)))
		s.send(0, kindRollback).answers = []answer{{at(2), result{Outcome: outcomeFailed, Reason: reasonDiskFull}}}
	}
}

func (s story) enter(second int, state string) {
	s.sessions[0].states = append(s.sessions[0].states, stateChange{at: at(second), State: state, Sandbox: "box"})
}

func TestTheCheckerFindsEachViolation(t *testing.T) {
	loseAfter := func(kind faultKind, pod string) func(story) {
		return func(s story) {
			hit, e := s.send(0, kindExec), s.send(0, kindExec)
			s.run(1, hit)
			s.fault(1, kind, hit)
			s.addLine("volume", e.id+" "+pod, at(1))
			s.answer(2, e, outcomeLost)
		}
	}
	overtake := func(first, second string) func(story) {
		return func(s story) {
			a, b := s.send(0, first), s.send(0, second)
			s.run(1, b)
			s.run(2, a)
		}
	}
	// wake has a session doze, go through what between does, and be probed.
	wake := func(pod, found string, between func(s story, first *event)) func(story) {
		return func(s story) {
			first := s.probe(0, "pod", "none")
			s.enter(2, "dozing")
			between(s, first)
			s.probe(5, pod, found)
		}
	}
	nothing := func(story, *event) {}
	suspend := func(s story, _ *event) { s.enter(3, "suspended") }
	kill := func(s story, first *event) { s.fault(3, faultKind{killsWork: true}, first) }
	cancelFrozen := func(s story, _ *event) {
		e := s.send(1, kindExec)
		s.start(1, e)
		e.frozen = true
		s.answer(4, e, outcomeCancelled)
	}
	for _, c := range []struct {
		name, want string
		tell       func(story)
	}{
		{"a result that comes twice", "", func(s story) { s.answer(2, s.run(1, s.send(0, kindExec)), outcomeOK) }},
		{"no result", unanswered, func(s story) { s.send(0, kindExec) }},
		{"no result for a duplicate", unanswered, func(s story) { s.run(1, s.send(0, kindExec)).askedAt = at(2) }},
		{"two starts", ranTwice, func(s story) { s.start(2, s.run(1, s.send(0, kindTurn))) }},
		{"a command is overtaken", outOfOrder, overtake(kindExec, kindExec)},
		{"background work overtakes", outOfOrder, overtake(kindExec, kindBackground)},
		{"background work is slow to write", "", overtake(kindBackground, kindExec)},
		{"ok without having run", wrongAnswer, func(s story) { s.answer(1, s.send(0, kindExec), outcomeOK) }},
		{"cancelled unasked", wrongAnswer, func(s story) { s.answer(1, s.send(0, kindExec), outcomeCancelled) }},
		{"two results that differ", wrongAnswer, func(s story) { s.answer(2, s.run(1, s.send(0, kindExec)), outcomeFailed) }},
		{"another's output", wrongAnswer, func(s story) { s.run(1, s.send(0, kindExec)).answers[0].Stdout = "e9\n" }},
		{"a line from nowhere", wrongAnswer, func(s story) { s.addLine("volume", "e9 pod", at(1)) }},
		{"rejected and run", wrongAnswer, func(s story) {
			e := s.send(0, kindExec)
			s.start(1, e)
			s.answer(1, e, outcomeRejected)
		}},
		{"lost with its pod", "", loseAfter(faultKind{killsWork: true}, "pod")},
		{"lost in another pod", lostUnharmed, loseAfter(faultKind{killsWork: true}, "later")},
		{"lost with its stream", lostUnharmed, loseAfter(faultKind{}, "pod")},
		{"a new volume without a close", workspaceLost, func(s story) {
			s.run(1, s.send(0, kindExec))
			e := s.send(1, kindExec)
			s.addLine("another", e.id+" pod", at(2))
			s.finish(2, e)
		}},
		{"a copy of the workspace on a new volume", "", wakeWith("e0 pod", "e0 end")},
		{"a copy that lacks the last line", workspaceLost, wakeWith("e0 pod")},
		{"the files that a rollback was for", "", look("a", "a", "b")},
		{"files of neither before nor after", wrongFiles, look("c", "a", "b")},
		{"a snapshot fails with its store", "", failSnapshot("store")},
		{"a snapshot fails with another part", wrongAnswer, failSnapshot("ingest")},
		{"one sandbox for two sessions", givenTwice, func(s story) {
			s.enter(1, "idle")
			s.sessions = append(s.sessions, &session{name: "other", states: s.sessions[0].states})
		}},
		{"input is read once", "", typeInto(true, "e1", "e2", "e3")},
		{"input is read twice", inputDoubled, typeInto(true, "e1", "e2", "e2", "e3")},
		{"the last input is never read", inputLost, typeInto(true, "e1", "e2")},
		{"input is overtaken", outOfOrder, typeInto(true, "e1", "e3", "e2")},
		{"a command dies with input unread", "", typeInto(false, "e1")},
		{"it had missed some before that", inputLost, typeInto(false, "e1", "e3")},
		{"no room on a full volume", "", failForRoom(faultKind{fillsVolume: true})},
		{"no room on another", wrongAnswer, failForRoom(faultKind{})},
		{"a thaw", "", wake("pod", "S", nothing)},
		{"a process stays stopped", leftFrozen, wake("pod", "T", nothing)},
		{"a process is gone after a doze", lostByDoze, wake("pod", "gone", nothing)},
		{"a process is gone with its runner", "", wake("pod", "gone", kill)},
		{"a dozer wakes in another pod", lostByDoze, wake("later", "none", nothing)},
		{"a doze ends in a suspend", "", wake("later", "none", suspend)},
		{"a dozer loses its pod", "", wake("later", "none", kill)},
		{"a doze cancels work", lostByDoze, wake("pod", "S", cancelFrozen)},
		{"a suspend cancels frozen work", "", wake("later", "none", func(s story, first *event) {
			suspend(s, first)
			cancelFrozen(s, first)
		})},
		{"the old volume after a close", givenTwice, func(s story) {
			s.run(1, s.send(0, kindExec))
			s.run(3, s.send(2, kindExec)).life = 1
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := story{newHistory(1)}
			c.tell(s)
			report := s.report(Config{Sessions: 1}, 0, nil)
			if c.want == "" {
				require.Empty(t, report.Details.Violations)
				return
			}
			require.Len(t, report.Details.Violations, 1)
			require.Equal(t, c.want, report.Details.Violations[0].Kind)
			require.False(t, report.Passed())
		})
	}
}

func TestRecoveryIsNotEndedByWorkThatWasUnderWay(t *testing.T) {
	s := story{newHistory(1)}
	running, next, last := s.send(0, kindExec), s.send(0, kindExec), s.send(0, kindExec)
	s.start(1, running)
	f := s.fault(2, faultKind{}, running)
	s.finish(3, running)
	s.answer(5, s.send(5, kindCancel), outcomeOK)
	took, _, done := s.recovery(f, at(10))
	require.False(t, done)
	require.Equal(t, 8*time.Second, took)

	s.run(33, next)
	s.run(50, last)
	report := s.report(Config{Sessions: 1}, 0, nil)
	require.Equal(t, 31.0, report.RecoveryMax)
	require.Equal(t, 28.0, report.Details.LongestStall)
	require.Len(t, report.Details.Shortfalls, 2)
	require.Contains(t, report.Details.Shortfalls[1], "recovery took 31 s")
	require.False(t, report.Passed())
}

func TestAFaultThatIsToBeBorneCountsWhileItLasts(t *testing.T) {
	s := story{newHistory(1)}
	f := s.fault(0, faultKind{part: "nats"}, nil)
	f.end = at(40)
	s.run(41, s.send(4, kindExec))
	took, _, _ := s.recovery(f, at(50))
	require.Equal(t, time.Second, took)
	f.kind.borne = true
	took, _, _ = s.recovery(f, at(50))
	require.Equal(t, 36*time.Second, took)
}

func TestOnlyQuickFaultsFollowOneThatIsNotOver(t *testing.T) {
	quick, slow, lone := &faultKind{}, &faultKind{company: first}, &faultKind{company: alone}
	behind := func(kind *faultKind, age time.Duration) *history {
		return &history{faults: []*fault{{kind: kind, start: time.Now().Add(-age)}}}
	}
	require.True(t, behind(slow, spacing).hasRoomFor(quick))
	require.False(t, behind(slow, overlap).hasRoomFor(quick))
	require.False(t, behind(quick, spacing).hasRoomFor(slow))
	require.False(t, behind(lone, spacing).hasRoomFor(quick))
}

func TestAFaultThatWasNotMadeLeavesARunThatCanBeReported(t *testing.T) {
	broken := errors.New("broken")
	over, end := context.WithCancel(t.Context())
	end()
	for enough, want := range map[context.Context]error{t.Context(): broken, over: nil} {
		s := story{newHistory(1)}
		s.start(1, s.send(0, kindExec))
		planned := &fault{kind: &faultKind{inject: func(context.Context, *run, *fault) error { return broken }}}
		s.faults = []*fault{planned}
		r := &run{history: s.history, workspaces: newWorkspaces(t.TempDir(), "", s.history)}
		require.ErrorIs(t, r.inject(t.Context(), enough, 1, planned), want)
		report := s.report(Config{}, 0, nil)
		require.Equal(t, []int{0, 1}, []int{report.Faults, report.Unanswered})
	}
}

func TestAMissedThresholdFailsTheRun(t *testing.T) {
	s := story{newHistory(1)}
	for range 18 {
		s.run(0, s.send(0, kindExec))
	}
	s.answer(0, s.send(0, kindExec), outcomeRejected)
	s.fault(1, faultKind{part: "ingest"}, nil)
	report := s.report(Config{Commands: 20, Faults: 1, Sessions: 2}, 0, nil)
	require.Empty(t, report.Details.Violations)
	require.Equal(t, []string{
		"a stuck session ended the run after 19 of 20 commands and 1 of 1 faults",
		"only 1 of 2 sessions had work",
		"some checks had nothing to look at: {Thaws:0 Spares:0 Direct:0 Exec:0 Inputs:0 Stows:0 Rollbacks:0 Forks:0 Verified:0 Collected:0}",
		"ok_share is 0.9473, below 0.95",
		"only 0 of 1 faults hit running work",
	}, report.Details.Shortfalls)
	require.False(t, report.Passed())
}

func TestTheShortestRunHasEveryKindOfFault(t *testing.T) {
	require.ElementsMatch(t, faultKinds, deal(rand.New(rand.NewPCG(1, 0)), faultKinds, 32))
}

func TestEverySabotageStillApplies(t *testing.T) {
	for name, s := range sabotages {
		_, err := overlay("../..", t.TempDir(), append(accomplices[name], s)...)
		require.NoError(t, err, name)
	}
	_, err := overlay("../..", t.TempDir(), sabotage{file: "go.work", from: "nothing like this"})
	require.ErrorContains(t, err, "no longer applies")
}
