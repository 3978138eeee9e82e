package vault

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/vault/keep"
	"github.com/lullwake/lullwake/pkg/events"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the simulation's first run; 0 is random")
	runs      = flag.Uint64("runs", 12, "how many runs the simulation makes")
)

// TestSimulation has vaults take, copy, fork, read, delete and collect snapshots all at once, while
// they crash, the store goes down, writes land late, time jumps, and NATS is lost or restored.
func TestSimulation(t *testing.T) {
	first, seen := *firstSeed, map[string]int{}
	if first == 0 {
		first = uint64(rand.Uint32())
	}
	for seed := first; seed < first+*runs && !t.Failed(); seed++ {
		cryptotest.SetGlobalRandom(t, seed)
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(seed, seen)
			w.run()
			if w.broken != "" {
				if *runs == 1 {
					t.Log(strings.Join(w.trace[:w.brokenAt], "\n"))
				}
				t.Errorf("broken promise: %s\nfor each step, give -seed %d -runs 1", w.broken, seed)
			}
		})
	}
	t.Log(seen)
	for _, what := range []string{"taken", "copied", "forked", "read", "deleted", "adopted", "repacked"} {
		if seen[what] == 0 && *runs >= 10 && !t.Failed() {
			t.Errorf("nothing was ever %s", what)
		}
	}
}

// promised is a snapshot whose writer has been told that it is committed.
type promised struct {
	Entry
	files    files
	manifest string
	deleted  bool
}

type session struct {
	events.Address
	files files
	// base is what the record names. pinned is held for it, or is about to be.
	base, pinned string
	// pinHolds says that pinning succeeded.
	pinHolds bool
	// retry is a snapshot that may not have been committed.
	retry *Draft
	busy  *actor
}

type world struct {
	scheduler
	rows    rows
	backup  rows
	objects map[string]object
	vaults  [2]*Vault
	// direct is for the checks, and passes no gate.
	direct   *Vault
	sessions []*session
	promised []*promised
	// undead are manifests that had rightly gone when a restore brought their records back.
	undead              map[string]bool
	forgetful, restored bool
	ids                 int
	seen                map[string]int

	broken   string
	brokenAt int
}

func newWorld(seed uint64, seen map[string]int) *world {
	w := &world{objects: map[string]object{}, rows: rows{byKey: map[string]store.Row{}}, undead: map[string]bool{}, seen: seen}
	w.random = rand.New(rand.NewPCG(seed, 0))
	w.backup, w.faults, w.forgetful = w.rows.clone(), []int{0, 3, 10}[seed%3], seed%2 == 0
	through := func(pass gate) *Vault {
		v := New(NewCatalog(memoryTable{&w.rows, pass}), memoryBucket{w.objects, pass, 4}, Options{})
		v.packSize = 2500
		return v
	}
	w.vaults, w.direct = [2]*Vault{through(w.gate), through(w.gate)}, through(openGate())
	for _, name := range []string{"a", "b", "c"} {
		w.sessions = append(w.sessions, &session{Address: events.Address{Tenant: "t", Session: name}, files: files{}})
	}
	return w
}

func pick[T any](w *world, among []T) T { return among[w.random.IntN(len(among))] }

func (w *world) breaks(format string, args ...any) {
	if w.broken == "" {
		w.broken, w.brokenAt = fmt.Sprintf(format, args...), len(w.trace)
	}
}

func (w *world) run() {
	for w.step < 6000 && w.broken == "" {
		if len(w.actors) < 6 && w.chance(80) {
			w.startOne()
		}
		w.disturb()
		w.checkAfter(w.advance())
	}
	w.faults, w.storeDown = 0, false
	if w.drain(w.checkAfter); w.broken == "" {
		w.checkAtRest()
	}
	w.seen["calls"] += len(w.trace)
}

func (w *world) startOne() {
	v, s := pick(w, w.vaults[:]), pick(w, w.sessions)
	var target *promised
	if live := slices.DeleteFunc(slices.Clone(w.promised), func(p *promised) bool { return p.deleted && w.chance(900) }); len(live) > 0 {
		target = pick(w, live)
	}
	switch n, free := w.random.IntN(100), s.busy == nil || s.busy.done; {
	case n < 25:
		w.start("collector", func(ctx context.Context, _ *actor) { w.collect(ctx, v) })
	case n < 50 && target != nil:
		w.delete(v, target)
	case n < 60 && target != nil && !target.Sleep:
		w.read(v, s, target)
	case n < 72 && target != nil && !target.Sleep && free:
		w.fork(v, s, target)
	// A task that has been given up on may still be running.
	case free || s.retry != nil && w.chance(200):
		w.take(v, s)
	}
}

func (w *world) disturb() {
	switch n := w.random.IntN(6000); {
	case n < 3:
		// No request is on its way for hours.
		w.landLate()
		w.pass(pick(w, []time.Duration{time.Hour, keep.Lapse + time.Minute}))
	case n < 6 && w.faults > 0, n < 60 && w.storeDown:
		w.storeDown = !w.storeDown
	case n < 63 && n >= 60:
		w.backup, w.trace = w.rows.clone(), append(w.trace, "NATS is backed up")
	case n < 65 && n >= 63 && w.forgetful:
		w.killAll()
		w.rows, w.restored, w.trace = w.backup.clone(), true, append(w.trace, "NATS is restored")
		for _, s := range w.sessions {
			s.pinned, s.pinHolds, s.retry = "", false, nil
		}
		for _, r := range w.records() {
			if name := w.manifestOf(r); r.Stored() && w.objects[name].data == nil {
				w.undead[name] = true
			}
		}
	}
}

func (w *world) take(v *Vault, s *session) {
	if s.retry == nil {
		w.ids++
		s.retry = &Draft{Address: s.Address, ID: idOf(w.ids), Base: s.base}
		switch n := w.random.IntN(10); {
		case n < 2:
			s.retry.Sleep = true
		case n < 4:
			s.retry.TTL = time.Minute
		case n < 6:
			s.retry.Name = "name"
		}
		for range w.random.IntN(4) {
			// Old content comes back, which is when a chunk that has been collected must not count as stored.
			s.files = s.files.with(fmt.Sprint(w.random.IntN(4)), filler(fmt.Sprint(w.random.IntN(8)), 1000))
		}
	}
	s.retry.Fence++
	d, content := *s.retry, s.files
	base := w.find(d.Base)
	copies := base != nil && maps.Equal(base.files, content) && d.Fence == 1
	w.start("writer of "+d.ID[33:], func(ctx context.Context, a *actor) {
		s.busy = a
		var e Entry
		var err error
		what := "taken"
		if copies {
			what = "copied"
			e, err = v.Copy(ctx, d)
		} else {
			e, err = v.Take(ctx, d, content.capture)
		}
		if a != s.busy || a.dead || s.retry == nil {
			return
		}
		if damaged(err) && !w.restored {
			w.breaks("readable: a writer finds its base damaged: %v", err)
		}
		if err == nil || IsConflict(err) {
			s.retry = nil
		}
		if err == nil {
			r, _ := w.direct.record(ctx, s.Tenant, d.ID)
			w.promised = append(w.promised, &promised{Entry: e, files: content, manifest: w.manifestOf(r)})
			s.base, s.pinned, s.pinHolds = d.ID, "", false
			w.seen[what]++
		}
	})
}

func (w *world) fork(v *Vault, s *session, from *promised) {
	s.pinned, s.pinHolds, s.retry = from.ID, false, nil
	w.start("fork of "+from.ID[33:], func(ctx context.Context, a *actor) {
		if s.busy = a; v.Pin(ctx, s.Address, from.ID) == nil && !a.dead {
			s.base, s.files, s.pinHolds = from.ID, from.files, true
			if from.deleted {
				// A try that was cut off before the deletion may have taken it again.
				r, _ := w.direct.record(ctx, s.Tenant, from.ID)
				from.manifest = w.manifestOf(r)
			}
			w.seen["forked"]++
		}
	})
}

func (w *world) read(v *Vault, s *session, p *promised) {
	w.start("reader of "+p.ID[33:], func(ctx context.Context, a *actor) {
		began, owed := time.Now(), func() bool { return s.pinHolds && s.pinned == p.ID }
		wasOwed, pinner := owed(), s.busy
		reader, err := v.Open(ctx, s.Address, p.ID)
		if IsNotFound(err) && wasOwed && owed() && pinner == s.busy {
			w.breaks("readable: a fork cannot open %s", p.ID)
		}
		if err == nil {
			defer reader.Close()
			var read files
			if read, err = readFiles(ctx, reader, reader.Root); err == nil && !maps.Equal(read, p.files) {
				w.breaks("readable: %s has other files than were taken", p.ID)
			}
			w.seen["read"]++
		}
		undead := slices.ContainsFunc(slices.Collect(maps.Keys(w.undead)), func(name string) bool { return strings.Contains(name, p.ID) })
		if damaged(err) && !undead && time.Since(began) < keep.Transfer {
			w.breaks("readable: a reader of %s is told %v", p.ID, err)
		}
	})
}

func (w *world) delete(v *Vault, p *promised) {
	p.deleted = true
	w.start("deleter of "+p.ID[33:], func(ctx context.Context, _ *actor) {
		if p.Sleep {
			_ = v.Discard(ctx, "t", p.ID)
		} else if _, err := v.Delete(ctx, events.Address{Tenant: "t"}, p.ID, false); err == nil {
			w.seen["deleted"]++
		}
	})
}

func (w *world) collect(ctx context.Context, v *Vault) (kept bool) {
	v.Collect(ctx, Collection{
		Now: time.Now(),
		Report: func(f Finding) {
			switch {
			case f.Action == Adopt:
				w.seen["adopted"]++
			case strings.HasSuffix(f.Why, "is needed"):
				w.seen["repacked"]++
			case f.Action == Keep:
				if kept = true; !w.restored {
					w.breaks("readable: a collector reports %s: %s", f.What, f.Why)
				}
			}
		},
		Unpinned: func(_ context.Context, address events.Address, pin Pin) (bool, error) {
			return !slices.ContainsFunc(w.sessions, func(s *session) bool { return s.Address == address && s.pinned == pin.Snapshot }), nil
		},
	})
	return kept
}

func (w *world) find(id string) *promised {
	if i := slices.IndexFunc(w.promised, func(p *promised) bool { return p.ID == id }); i >= 0 {
		return w.promised[i]
	}
	return nil
}

func (w *world) records() (records []keep.Record) {
	for _, row := range w.rows.matching(key("t", kindRecord, "*")) {
		var r keep.Record
		if err := decode(row, &r); err != nil {
			panic(err)
		}
		records = append(records, r)
	}
	return records
}

func (w *world) manifestOf(r keep.Record) string {
	return w.direct.folder("t", r.Family).key(r.Manifest)
}

func (p *promised) wanted() bool {
	return !p.deleted && (p.ExpiresAt.IsZero() || time.Now().Before(p.ExpiresAt))
}

// checkAfter looks at the bucket itself after each call that can break the promise.
func (w *world) checkAfter(call string) {
	if !strings.HasPrefix(call, "bucket delete") && !strings.HasPrefix(call, "nats put "+key("t", kindRecord)) {
		return
	}
	owed := map[string]bool{}
	for _, r := range w.records() {
		owed[w.manifestOf(r)] = r.Stored()
	}
	for _, p := range w.promised {
		owed[p.manifest] = owed[p.manifest] || p.wanted() || slices.ContainsFunc(w.sessions, func(s *session) bool { return s.pinHolds && s.pinned == p.ID })
	}
	for name, isOwed := range owed {
		if path := strings.Split(name, "/"); isOwed && !w.undead[name] {
			if _, err := w.direct.folder(path[0], path[1]).whole(context.Background(), path[2]); err != nil {
				w.breaks("readable: %s: %v", name, err)
			}
		}
	}
}

// checkAtRest has every promised snapshot found and read, and then deletes all, after which nothing may be left.
func (w *world) checkAtRest() {
	ctx, tenant := context.Background(), events.Address{Tenant: "t"}
	collect := func() (kept bool) {
		for range 3 {
			time.Sleep(keep.Lapse + time.Minute)
			kept = w.collect(ctx, w.direct)
			w.checkAfter("bucket delete")
		}
		return kept
	}
	collect()
	for _, p := range w.promised {
		if !p.wanted() {
			continue
		}
		reader, err := w.direct.Open(ctx, tenant, p.ID)
		if err != nil {
			w.breaks("readable: %s at rest: %v", p.ID, err)
			continue
		}
		if read, err := readFiles(ctx, reader, reader.Root); err != nil || !maps.Equal(read, p.files) {
			w.breaks("readable: %s at rest has other files: %v", p.ID, err)
		}
		reader.Close()
		p.deleted = true
	}
	listed, _ := w.direct.IDs(ctx, tenant)
	for _, r := range w.records() {
		if r.Visible(time.Now()) && !slices.Contains(listed, r.ID) {
			w.breaks("listed: %s is not", r.ID)
		}
		if found, err := w.direct.Find(ctx, tenant, r.Session+"/"+r.Name, false); r.Visible(time.Now()) && r.Name != "" && found.ID != r.ID {
			w.breaks("listed: %s is not found by its name: %v", r.ID, err)
		}
		_ = w.direct.delete(ctx, "t", r.ID, r.Sleep)
	}
	w.sessions = nil
	if damage := collect(); damage {
		return
	}
	if used, _ := w.direct.Used(ctx, "t"); used != 0 {
		w.breaks("nothing leaks: %d bytes still count", used)
	}
	delete(w.rows.byKey, key("t", kindUsage))
	if len(w.objects)+len(w.rows.byKey) > 0 {
		w.breaks("nothing leaks: %q and %q are left", slices.Collect(maps.Keys(w.objects)), slices.Collect(maps.Keys(w.rows.byKey)))
	}
}
