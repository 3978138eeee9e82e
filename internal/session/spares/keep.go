package spares

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const (
	// leastAtOnce spares may be on their way in or out, or a quarter of a larger stock.
	leastAtOnce = 4
	// retryPause follows a chore that has not come to an end. After failures it doubles, up to maxPause.
	retryPause, maxPause = time.Second, time.Minute
)

// Plan brings a stock in line with its order, and returns chores to be done once it is saved: a
// spare that is [Making] is to be created and waited for, one that is [Ready] to be read, and one
// that is [Going] to be deleted. [Stock.Report] takes what each has found.
func (s *Stock) Plan(now time.Time, order Order, newID func() string) (chores []Spare) {
	kept := 0
	for i := range s.Spares {
		switch spare := &s.Spares[i]; {
		case spare.kept() && spare.Recipe == order.recipe() && kept < order.Count:
			kept++
		case spare.kept(), spare.Stage == Taken && !spare.DueAt.After(now):
			spare.leave(Going, now)
		}
	}
	if !s.RefillAt.After(now) {
		for range s.room(order) {
			ref := sandbox.Ref{Tenant: order.Tenant, Namespace: order.Profile.Namespace, Spare: newID()}
			// As for a session, what a pool has failed to give is made from its template.
			s.Spares = append(s.Spares, Spare{
				Stage: Making, Recipe: order.recipe(), MadeAt: now, OnDemand: s.Failures > 0, Sandbox: sandbox.Status{Ref: ref},
			})
		}
		s.ShortSince = time.Time{}
	}

	checks := !s.CheckAt.After(now)
	if checks {
		s.CheckAt = now.Add(order.Interval)
	}
	for i := range s.Spares {
		switch spare := &s.Spares[i]; {
		case spare.Stage == Ready && checks:
			chores = append(chores, *spare)
		case spare.Stage != Ready && !spare.DueAt.After(now):
			spare.DueAt = now.Add(order.Interval)
			chores = append(chores, *spare)
		}
	}
	return chores
}

// room is how many more may be begun. Those that are going count, so that a cluster that deletes
// nothing is not asked for ever more.
func (s *Stock) room(order Order) int {
	making := s.Count(Making)
	return min(order.Count-s.Count(Ready)-making, max(leastAtOnce, order.Count/4)-making-s.Count(Going))
}

// WakeAt is when a stock that has just been planned is to be planned again.
func (s *Stock) WakeAt(order Order) time.Time {
	at := s.CheckAt
	if s.room(order) > 0 {
		at = record.Earliest(at, s.RefillAt)
	}
	for _, spare := range s.Spares {
		at = record.Earliest(at, spare.DueAt)
	}
	return at
}

// Done reports whether a stock has no more reason to be stored.
func (s *Stock) Done(order Order) bool { return order.Count == 0 && len(s.Spares) == 0 }

// Spec describes a spare that is being made. It has no expiry, which could outlast it and delete a workspace.
func (s Spare) Spec(order Order) sandbox.Spec {
	return sandbox.Spec{Ref: s.Sandbox.Ref, Pools: order.Profile.Pools, OnDemand: s.OnDemand}
}

// Finding is what came of a chore.
type Finding struct {
	Sandbox sandbox.Status
	Pin     record.Pin
	// Unfit says why the sandbox is of no use, or why the provider refuses the chore.
	Unfit string
	// Failure is one that may pass. It says nothing about the sandbox.
	Failure string
}

// Report takes note of a chore. If it has given up on the spare, it says why.
func (s *Stock) Report(now time.Time, order Order, chore Spare, found Finding) (why string) {
	i := s.index(chore.Sandbox.Ref)
	if i < 0 || s.Spares[i].Stage != chore.Stage {
		return ""
	}
	switch spare := &s.Spares[i]; {
	case spare.Stage == Making:
		return s.made(now, order, spare, found)
	case spare.Stage == Ready:
		if why = spare.loss(found); why != "" {
			spare.leave(Going, now)
		}
	case found.Failure == "":
		// What the cluster refuses to delete is left to the reaper.
		s.Spares = slices.Delete(s.Spares, i, i+1)
	}
	return why
}

// made ends the making of a spare, or has it go on.
func (s *Stock) made(now time.Time, order Order, spare *Spare, found Finding) (why string) {
	status, obstacle := found.Sandbox, record.Clip(cmp.Or(found.Unfit, found.Failure, found.Sandbox.Message))
	switch {
	case found.Unfit == "" && found.Failure == "" && status.Phase == sandbox.PhaseReady:
		spare.Stage, spare.DueAt, spare.Sandbox, spare.Pin = Ready, time.Time{}, status, found.Pin
		s.Failures, s.Trouble = 0, ""
		return ""
	case found.Unfit != "", found.Failure == "" && status.Phase != sandbox.PhasePending:
		why = cmp.Or(obstacle, "it is "+string(status.Phase))
	case now.Sub(spare.MadeAt) >= order.Profile.StartTimeout:
		why = fmt.Sprintf("it did not start within %s: %s", events.Duration(order.Profile.StartTimeout), obstacle)
	default:
		spare.DueAt, s.Trouble = now.Add(retryPause), obstacle
		return ""
	}
	spare.leave(Going, now)
	s.RefillAt = now.Add(min(retryPause<<min(s.Failures, 6), maxPause))
	s.Failures, s.Trouble = s.Failures+1, why
	return why
}

// loss says why a ready spare is no longer what it was, or is empty.
func (s Spare) loss(found Finding) string {
	switch was, is := s.Sandbox, found.Sandbox; {
	case found.Unfit != "" || found.Failure != "":
		return found.Unfit
	case is.Phase != sandbox.PhaseReady:
		return "it is " + string(is.Phase)
	case is.PodUID != was.PodUID || is.Restarts != was.Restarts:
		return "its runner has been replaced"
	}
	return ""
}
