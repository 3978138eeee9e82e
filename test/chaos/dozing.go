package chaos

import (
	"fmt"
	"slices"
	"time"
)

// checkProcesses goes by the probes. A doze must keep the pod and all that runs in it, and a wake
// must let it all go on.
func (h *history) checkProcesses() (violations []Violation) {
	h.eachProbe(func(before, probe *event) {
		add := func(kind string, e *event, format string, args ...any) {
			violations = append(violations, Violation{kind, e.id, fmt.Sprintf(format, args...)})
		}
		from, pod := before.starts[0], probe.starts[0].pod
		if probe.found == "T" {
			add(leftFrozen, probe, "ran beside a process that was still stopped, in pod %s", pod)
		}
		switch {
		case h.harmed(from.pod, before.sentAt):
		case pod != from.pod:
			if !probe.session.wasIn(before, probe, "suspending", "suspended") {
				add(lostByDoze, probe, "ran in pod %s and %s in pod %s, with no suspend or fault between", pod, before.id, from.pod)
			}
		case probe.found == "gone":
			add(lostByDoze, probe, "did not find the process that %s had seen or left in pod %s", before.id, pod)
		default:
			for _, e := range probe.session.events[before.place:probe.place] {
				if e.frozen && !e.interrupted && e.had(outcomeCancelled) {
					add(lostByDoze, e, "was cancelled by a doze that kept its pod")
				}
			}
		}
	})
	return violations
}

// eachProbe visits each probe that ran, with the last that succeeded in the same life of its session.
func (h *history) eachProbe(visit func(before, probe *event)) {
	for _, s := range h.sessions {
		var before *event
		for _, e := range s.events {
			if e.found == "" || len(e.starts) == 0 {
				continue
			}
			if before != nil && before.life == e.life {
				visit(before, e)
			}
			if e.had(outcomeOK) {
				before = e
			}
		}
	}
}

// harmed reports whether a pod has been deleted, or had its runner killed, from a time on.
func (h *history) harmed(pod string, since time.Time) bool {
	return slices.ContainsFunc(h.faults, func(f *fault) bool { return f.kind.killsWork && f.pod == pod && f.end.Add(momentum).After(since) })
}

// wasIn reports whether the session entered one of the states between the starts of two commands.
func (s *session) wasIn(first, second *event, states ...string) bool {
	return slices.ContainsFunc(s.states, func(c stateChange) bool {
		return slices.Contains(states, c.State) && !c.at.Before(first.starts[0].seenAt.Add(-pollInterval)) && !c.at.After(second.starts[0].seenAt)
	})
}

func (h *history) met() Met {
	met := Met{Direct: len(h.direct), Exec: len(h.exec), Stows: h.copies, Verified: h.verified, Collected: h.collected}
	for _, e := range h.events {
		switch {
		case !e.had(outcomeOK):
		case e.kind == kindRollback:
			met.Rollbacks++
		case e.kind == kindInput && len(e.heard) > 0:
			met.Inputs++
		case e.kind == kindFork:
			met.Forks++
		}
	}
	h.eachProbe(func(before, probe *event) {
		if probe.found == "S" && probe.session.wasIn(before, probe, "dozing") {
			met.Thaws++
		}
	})
	for pod := range h.spares {
		if slices.ContainsFunc(h.marks, func(m *mark) bool { return m.pod == pod }) {
			met.Spares++
		}
	}
	return met
}
