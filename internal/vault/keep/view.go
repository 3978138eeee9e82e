package keep

import (
	"maps"
	"slices"
	"time"
)

// View is one tenant's catalog, read in the order of its writes up to the latest. So it has every
// value that there was at the end of the reading, and perhaps some that had been deleted.
type View struct {
	// Holds and Damage are by their keys.
	Holds  map[string]Hold
	Damage map[string]Damage
	Usage  Usage

	// Where both have an id, records has its later value.
	records map[string]Record
	resting briefs
	links   []noted
	sealed  bool
	// attempts and families lead to ids, and may be out of date.
	attempts map[string]string
	families map[string][]string
}

// noted is a link, which its revision is enough to find again.
type noted struct {
	revision uint64
	snapshot packedID
}

// NewView returns an empty view.
func NewView() *View {
	return &View{
		records: map[string]Record{}, Holds: map[string]Hold{}, Damage: map[string]Damage{},
		attempts: map[string]string{}, families: map[string][]string{},
	}
}

// Note takes a record in, without what no rule needs.
func (v *View) Note(r Record) {
	if b, atRest := abridge(r); atRest && !v.sealed && v.records[r.ID].ID == "" {
		v.resting.byID = append(v.resting.byID, b)
		return
	}
	if v.records[r.ID].Family != r.Family {
		v.families[r.Family] = append(v.families[r.Family], r.ID)
	}
	r.Env, r.Labels = nil, nil
	v.records[r.ID], v.attempts[r.Attempt] = r, r.ID
	for _, attempt := range r.Abandoned {
		v.attempts[attempt] = r.ID
	}
}

// NoteLink takes a link in.
func (v *View) NoteLink(l Link, revision uint64) {
	v.links = append(v.links, noted{revision, pack(l.Snapshot)})
}

// Seal ends the first reading, and must come before any question.
func (v *View) Seal() {
	if !v.sealed {
		v.resting.sort()
		v.sealed = true
	}
}

// Record returns an id's. That of one at rest has only its state, and says where its objects are.
func (v *View) Record(id string) Record {
	if r, whole := v.records[id]; whole {
		return r
	}
	return v.resting.find(id)
}

// family returns the records of one.
func (v *View) family(family string) (found []Record) {
	for r := range v.resting.in(family) {
		if _, later := v.records[r.ID]; !later {
			found = append(found, r)
		}
	}
	for _, id := range v.families[family] {
		if r := v.records[id]; r.Family == family {
			found = append(found, r)
		}
	}
	return found
}

// Extinct reports whether a family has no record left.
func (v *View) Extinct(family string) bool { return len(v.family(family)) == 0 }

// HasStored reports whether a family has a snapshot left.
func (v *View) HasStored(family string) bool {
	return slices.ContainsFunc(v.family(family), Record.Stored)
}

// where returns the records that match and are not at rest, in the order of their ids.
func (v *View) where(matches func(Record) bool) (found []Record) {
	for _, id := range slices.Sorted(maps.Keys(v.records)) {
		if r := v.records[id]; matches(r) {
			found = append(found, r)
		}
	}
	return found
}

// Lapsed returns the records in a state whose time is up.
func (v *View) Lapsed(state State, now time.Time) []Record {
	return v.where(func(r Record) bool { return r.State == state && !now.Before(r.Until) })
}

// Dangling returns the revisions of the links that lead to nothing that users or sleepers will ask for.
func (v *View) Dangling(now time.Time) (revisions []uint64) {
	for _, l := range v.links {
		if r := v.Record(l.snapshot.String()); r.State != Pending && !r.Wanted(now) {
			revisions = append(revisions, l.revision)
		}
	}
	return revisions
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
		held[h.Snapshot] = held[h.Snapshot] || v.Record(h.Snapshot).Admits(h)
	}
	for _, r := range v.records {
		if r.State == Pending {
			held[r.Base] = true
		}
	}
	return held
}

// stateOf returns the state of an attempt, which is empty if its record is at rest or unknown.
func (v *View) stateOf(attempt string) State {
	switch r := v.records[v.attempts[attempt]]; {
	case r.Attempt == attempt:
		return r.State
	case slices.Contains(r.Abandoned, attempt):
		return Void
	}
	return ""
}
