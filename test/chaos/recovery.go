package chaos

import (
	"slices"
	"time"
)

// momentum is how long work may go on starting after a fault that has yet to be noticed, as when
// a workflow is terminated under its task. Such work does not count as progress.
const momentum = 2 * time.Second

// recovery returns the longest that a session took to make progress after the fault's end, or after
// any moment of one that is to be borne. If one has yet to, done is false and the time is counted up to now.
func (h *history) recovery(f *fault, now time.Time) (longest time.Duration, slowest string, done bool) {
	longest, slowest, done = h.recoveryFrom(f, f.end, now)
	for t := f.start; done && f.kind.borne && t.Before(f.end); t = t.Add(time.Second) {
		if took, session, _ := h.recoveryFrom(f, t, now); took > longest {
			longest, slowest = took, session
		}
	}
	return longest, slowest, done
}

func (h *history) recoveryFrom(f *fault, t, now time.Time) (longest time.Duration, slowest string, done bool) {
	hit := h.sessions
	if f.kind.part == "" {
		hit = []*session{f.victim.event.session}
	}
	done = true
	for _, s := range hit {
		at := s.progressAfter(t, now)
		done = done && at.Before(now)
		if took := at.Sub(t); took > longest {
			longest, slowest = took, s.name
		}
	}
	return longest, slowest, done
}

// progressAfter returns when the session had answered all that was waiting at a time, or had
// carried out something new, whichever came first. If it has done neither, that is now.
func (s *session) progressAfter(t, now time.Time) time.Time {
	drained, fresh := t, now
	for _, e := range s.events {
		answeredAt := now
		if len(e.answers) > 0 {
			answeredAt = e.answers[0].at
		}
		if answeredAt.Before(t) {
			// Late in a run that is nearly all, and the schedule asks many times a second.
			continue
		}
		if e.sentAt.Before(t) && answeredAt.After(drained) {
			drained = answeredAt
		}
		if e.carriedOutAfter(t.Add(momentum)) && answeredAt.Before(fresh) {
			fresh = answeredAt
		}
	}
	if fresh.Before(drained) {
		return fresh
	}
	return drained
}

// carriedOutAfter leaves out what is answered without a working sandbox, such as a cancel.
func (e *event) carriedOutAfter(t time.Time) bool {
	switch {
	case len(e.answers) == 0 || e.had(outcomeLost):
		return false
	case e.kind == kindInput:
		return len(e.heard) > 0 && e.heard[0].After(t)
	case e.kind == kindSuspend || e.kind == kindDoze || e.kind == kindClose || e.usesSnapshot():
		return e.answers[0].at.After(t)
	}
	return len(e.starts) > 0 && e.starts[0].seenAt.After(t)
}

// longestStall returns the longest time for which the session had events waiting and answered
// none, faults and all.
func (s *session) longestStall() (longest time.Duration) {
	answered := slices.DeleteFunc(slices.Clone(s.events), func(e *event) bool { return len(e.answers) == 0 || e.kind == kindGarbage })
	slices.SortFunc(answered, func(a, b *event) int { return a.answers[0].at.Compare(b.answers[0].at) })
	var last time.Time
	for _, e := range answered {
		at := e.answers[0].at
		longest, last = max(longest, min(at.Sub(last), at.Sub(e.sentAt))), at
	}
	return longest
}
