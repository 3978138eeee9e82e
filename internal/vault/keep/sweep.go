package keep

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Family is what to do with one family's folder.
type Family struct {
	// Void are the manifests to delete, before any pack.
	Void []Object
	// Strays are manifests that the catalog does not know, as after a restore of NATS.
	Strays []Object
	// Roots are the manifests to mark from. Unless each of them is read, no pack may be touched.
	Roots []Object
	// Packs has the copies of each pack that may be swept, the leanest first.
	Packs [][]Object
	// Orphaned says that some of those have outlived their snapshot. Otherwise a sweep finds next to nothing.
	Orphaned bool
	// Purged says that a snapshot which was purged has gone from it.
	Purged bool
}

// Judge sorts a family's objects. The view must have been read on since they were listed: every
// writer of those is then in it, and every later snapshot builds on one of the roots.
func (v *View) Judge(family string, objects []Object, now time.Time) (f Family) {
	roots, states := map[string]Object{}, map[string]State{}
	for _, r := range v.family(family) {
		if r.Stored() {
			roots[r.Manifest], states[r.Attempt] = Parse(r.Manifest, 0), r.State
		}
		f.Purged = f.Purged || r.Purged && r.State == Void
	}
	stateOf := func(attempt string) State { return cmp.Or(states[attempt], v.stateOf(attempt)) }
	copies := map[string][]Object{}
	for _, o := range objects {
		switch state := stateOf(o.Attempt); {
		case o.Pack != "":
			copies[o.Pack] = append(copies[o.Pack], o)
		case o.Snapshot == "":
		case state == Pending:
			roots[o.Name] = o
		case state == Void:
			f.Void = append(f.Void, o)
		case state == "":
			f.Strays, roots[o.Name] = append(f.Strays, o), o
		}
	}
	for _, name := range slices.Sorted(maps.Keys(roots)) {
		f.Roots = append(f.Roots, roots[name])
	}
	for _, pack := range slices.Sorted(maps.Keys(copies)) {
		all := slices.SortedFunc(slices.Values(copies[pack]), Leaner)
		state := stateOf(all[0].Attempt)
		// A writer that the catalog has forgotten may still be at work.
		if state == Pending || state == "" && now.Before(all[0].Modified.Add(Lapse)) {
			continue
		}
		f.Packs, f.Orphaned = append(f.Packs, all), f.Orphaned || state == Void || state == "" || len(all) > 1
	}
	return f
}

// Marks has what is cited of each pack. Bytes is the most that any one manifest cites.
type Marks map[string]Use

// Mark adds what a manifest cites.
func (m Marks) Mark(manifest Manifest) {
	for _, use := range manifest.Packs {
		pack := Parse(use.Name, 0).Pack
		all := m[pack]
		all.Chunks.Join(use.Chunks)
		all.Bytes = max(all.Bytes, use.Bytes)
		m[pack] = all
	}
}

// Sweep returns the copies of a pack to delete, and whether the one that stays may be mostly dead, or
// for a thorough sweep at all.
func (m Marks) Sweep(copies []Object, thorough bool) (dead []Object, sparse bool) {
	use, cited := m[copies[0].Pack]
	if !cited {
		return copies, false
	}
	return copies[1:], use.Chunks.Len() < copies[0].Count && (thorough || MostlyDead(use.Bytes, copies[0].Size))
}

// MostlyDead reports whether a pack is worth copying for the bytes that are cited of it.
func MostlyDead(cited, size int64) bool { return cited < size/2 }
