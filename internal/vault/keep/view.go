package keep

import (
	"maps"
	"slices"
	"time"
)

// View is one tenant's catalog, read in the order of its writes up to the latest. So it has every
// value that there was at the end of the reading, and perhaps some that had been deleted.
type View struct {
	Records map[string]Record
	// Holds and Links are by their keys.
	Holds map[string]Hold
	Links map[string]Link
	Usage Usage

	// attempts and families lead to ids, and may be out of date.
	attempts map[string]string
	families map[string][]string
}

// NewView returns an empty view.
func NewView() *View {
	return &View{
		Records: map[string]Record{}, Holds: map[string]Hold{}, Links: map[string]Link{},
		attempts: map[string]string{}, families: map[string][]string{},
	}
}

// Note takes a record in, without what no rule needs.
func (v *View) Note(r Record) {
	if v.Records[r.ID].Family != r.Family {
		v.families[r.Family] = append(v.families[r.Family], r.ID)
	}
	r.Env, r.Labels = nil, nil
	v.Records[r.ID], v.attempts[r.Attempt] = r, r.ID
	for _, attempt := range r.Abandoned {
		v.attempts[attempt] = r.ID
	}
}

// where returns the records that match, in the order of their ids.
func (v *View) where(matches func(Record) bool) (found []Record) {
	for _, id := range slices.Sorted(maps.Keys(v.Records)) {
		if r := v.Records[id]; matches(r) {
			found = append(found, r)
		}
	}
	return found
}

// Lapsed returns the records in a state whose time is up.
func (v *View) Lapsed(state State, now time.Time) []Record {
	return v.where(func(r Record) bool { return r.State == state && !now.Before(r.Until) })
}

// Sleeps returns the sleepers' workspaces.
func (v *View) Sleeps(now time.Time) []Record {
	return v.where(func(r Record) bool { return r.Sleep && r.Wanted(now) })
}

// Dangles reports whether a link leads to nothing that users or sleepers will ask for.
func (v *View) Dangles(l Link, now time.Time) bool {
	r := v.Records[l.Snapshot]
	return r.State != Pending && !r.Wanted(now)
}

// Unwanted returns the records to retire.
func (v *View) Unwanted(now time.Time) []Record {
	held := v.held()
	return v.where(func(r Record) bool { return r.State == Committed && !r.Wanted(now) && !held[r.ID] })
}

// Removable returns the records to void. The view must have been read on since they were retired.
func (v *View) Removable() []Record {
	held := v.held()
	return v.where(func(r Record) bool { return r.State == Retired && !held[r.ID] })
}

func (v *View) held() map[string]bool {
	held := map[string]bool{}
	for _, h := range v.Holds {
		held[h.Snapshot] = held[h.Snapshot] || v.Records[h.Snapshot].Admits(h)
	}
	for _, r := range v.Records {
		if r.State == Pending {
			held[r.Base] = true
		}
	}
	return held
}

// StateOf returns the state of an attempt, which is empty if the catalog does not know of it.
func (v *View) StateOf(attempt string) State {
	switch r := v.Records[v.attempts[attempt]]; {
	case r.Attempt == attempt:
		return r.State
	case slices.Contains(r.Abandoned, attempt):
		return Void
	}
	return ""
}
