// Package spares decides which sandboxes are kept ahead of need, and who gets one. It does no I/O
// and reads no clock.
//
// A [Stock] is changed only by compare-and-set, names each spare before it is created, and forgets
// it only once it has been deleted or has a session's mark. So any number of workers may keep it,
// and none that dies leaks a spare.
//
// A stock only offers, since it may have come back from a backup. The mark on the claim decides:
// a session uses a spare only once it has put its own there, and nothing that is done to a spare
// reaches a sandbox that has one.
package spares

import (
	"fmt"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Lull is how long no spare must have been taken before any is replaced, so that a burst of
// sessions does not share its nodes with pods that start. No refill is put off beyond maxDelay.
const Lull, maxDelay = time.Second, 5 * time.Second

// Key names the stock of one tenant's profile.
type Key struct{ Tenant, Profile string }

func (k Key) String() string { return k.Tenant + "/" + k.Profile }

// Order is what a stock is to hold.
type Order struct {
	Tenant  string
	Profile catalog.Profile
	Count   int
	// Interval is how often spares are checked, and how long a worker has for what it has taken on.
	Interval time.Duration
}

// OrderFor reads the catalog. Spares count against no quota, but a tenant has no use for more than
// its quotas would let it start.
func OrderFor(tenants *catalog.Catalog, key Key, interval time.Duration) Order {
	profile, _ := tenants.Resolve(key.Tenant, key.Profile) // One that is gone asks for none.
	order, quota := Order{Tenant: key.Tenant, Profile: profile, Count: profile.Spares, Interval: interval}, tenants.Quota(key.Tenant)
	for _, limit := range []int{quota.Open, quota.Awake} {
		if limit > 0 {
			order.Count = min(order.Count, limit)
		}
	}
	return order
}

// Ordered returns the stocks that the catalog asks for.
func Ordered(tenants *catalog.Catalog) (keys []Key) {
	for _, tenant := range tenants.Tenants() {
		for _, profile := range tenants.Profiles(tenant) {
			if profile.Spares > 0 {
				keys = append(keys, Key{tenant, profile.Name})
			}
		}
	}
	return keys
}

// recipe is all of a profile that a spare is made from. The rest is given to its runner later.
func (o Order) recipe() string {
	return fmt.Sprint(o.Profile.Namespace, " ", o.Profile.Container, " ", o.Profile.Pools)
}

// Stage is where a spare stands. It only ever moves down this list.
type Stage string

// The stages.
const (
	Making Stage = "making"
	Ready  Stage = "ready"
	// Taken is one whose session may yet die before it has marked it.
	Taken Stage = "taken"
	Going Stage = "going"
)

// Spare is a sandbox that has no session.
type Spare struct {
	Stage  Stage     `json:"stage"`
	Recipe string    `json:"recipe,omitempty"`
	MadeAt time.Time `json:"madeAt,omitzero"`
	// DueAt is when any worker may next see to one that is not ready.
	DueAt    time.Time `json:"dueAt,omitzero"`
	OnDemand bool      `json:"onDemand,omitempty"`
	// Sandbox has only its Ref, unless the spare is ready.
	Sandbox sandbox.Status `json:"sandbox"`
	Pin     record.Pin     `json:"pin,omitzero"`
}

func (s Spare) kept() bool { return s.Stage == Making || s.Stage == Ready }

// leave moves a spare on to a stage from which it is never used.
func (s *Spare) leave(stage Stage, dueAt time.Time) {
	*s = Spare{Stage: stage, DueAt: dueAt, Sandbox: sandbox.Status{Ref: s.Sandbox.Ref}}
}

// Stock is the spares of one tenant's profile.
type Stock struct {
	record.Stamp
	// Spares are oldest first.
	Spares []Spare `json:"spares,omitempty"`
	// CheckAt is when the ready ones are next looked at.
	CheckAt time.Time `json:"checkAt,omitzero"`
	// RefillAt is the earliest that more are made, and ShortSince when the first was taken that they are to replace.
	RefillAt   time.Time `json:"refillAt,omitzero"`
	ShortSince time.Time `json:"shortSince,omitzero"`
	// Failures counts the spares that could not be made since one could. Trouble says what is in the way.
	Failures int    `json:"failures,omitempty"`
	Trouble  string `json:"trouble,omitempty"`
}

// Count returns how many spares are in a stage.
func (s *Stock) Count(stage Stage) (n int) {
	for _, spare := range s.Spares {
		if spare.Stage == stage {
			n++
		}
	}
	return n
}

// Names reports whether the stock accounts for a spare.
func (s *Stock) Names(ref sandbox.Ref) bool { return s.index(ref) >= 0 }

func (s *Stock) index(ref sandbox.Ref) int {
	return slices.IndexFunc(s.Spares, func(spare Spare) bool { return spare.Sandbox.Ref == ref })
}

// Serves reports whether a session may have a spare of an order. What goes into a claim as it is
// made cannot be added later, and a session keeps the namespace and container that it opened with.
// One that has had any state since it opened may have a sandbox already, even if it has never used it,
// unless it sleeps as a snapshot.
func (o Order) Serves(r *record.Record) bool {
	justOpened := r.Change.State == "" || r.Change.State == events.StateClosed
	return o.Count > 0 && (justOpened || r.Bare()) && r.Spare == "" && !r.Unfit && len(r.ContainerEnv)+len(r.Volumes) == 0 &&
		r.Namespace == o.Profile.Namespace && r.Container == o.Profile.Container
}

// Take gives out the oldest ready spare, if there is one. It is the taker's once the stock is saved.
func (s *Stock) Take(now time.Time, order Order) (taken Spare, ok bool) {
	i := slices.IndexFunc(s.Spares, func(spare Spare) bool { return spare.Stage == Ready && spare.Recipe == order.recipe() })
	if i < 0 {
		return Spare{}, false
	}
	taken = s.Spares[i]
	s.Spares[i].leave(Taken, now.Add(order.Interval))
	s.ShortSince = record.Earliest(s.ShortSince, now)
	if calm := record.Earliest(now.Add(Lull), s.ShortSince.Add(maxDelay)); calm.After(s.RefillAt) {
		s.RefillAt = calm
	}
	return taken, true
}
