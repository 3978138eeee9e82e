package session_test

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// This file is the world's part in snapshots, and what it requires of them. A workspace's files are
// the names of the commands that have run in it.

const snapshotsHold = "snapshots hold"

// vault stands in for the catalog and the bucket.
type vault struct {
	// snapshots are by id. A deleted one stays, so that the audit can read it.
	snapshots map[string]stored
	// sleeps are those that it has been taken as to sleep, until they are discarded.
	sleeps map[string]slept
	// files are what the session's workspace has to hold.
	files string
	// rolledBack has the keys of the rollbacks that have taken effect.
	rolledBack map[string]bool
	// noStore says that the worker has none, and storeDown that it does not answer.
	noStore, storeDown bool
}

type stored struct {
	inbox.Snapshot
	files string
	// key is that of the event that took it.
	key             string
	deleted, pinned bool
}

// newVault has one snapshot, of another session.
func newVault() vault {
	v := vault{snapshots: map[string]stored{}, sleeps: map[string]slept{}, rolledBack: map[string]bool{}}
	v.plant("other/base", "default")
	return v
}

func (v *vault) plant(ref, profile string) {
	session, name, _ := strings.Cut(ref, "/")
	s := events.Snapshot{ID: events.SnapshotPrefix + record.WorkKey(session, name), Name: name, Session: session, Profile: profile}
	v.snapshots[s.ID] = stored{Snapshot: inbox.Snapshot{Snapshot: s, Env: map[string]string{"FROM": name}}, files: " " + ref}
}

func (v vault) afterCrash() vault {
	v.snapshots, v.sleeps, v.rolledBack = maps.Clone(v.snapshots), maps.Clone(v.sleeps), maps.Clone(v.rolledBack)
	return v
}

func (v *vault) lookUp(ref string, confined bool) (s stored, found bool) {
	for _, id := range slices.Sorted(maps.Keys(v.snapshots)) {
		s = v.snapshots[id]
		if !s.deleted && (!confined || s.Session == address.Session) && slices.Contains([]string{s.ID, s.Name, s.Session + "/" + s.Name}, ref) {
			return s, true
		}
	}
	return stored{}, false
}

func (v *vault) deleteSnapshot(ref string) {
	if s, found := v.lookUp(ref, false); found {
		s.deleted = true
		v.snapshots[s.ID] = s
	}
}

// readable returns a snapshot that is not deleted, or is pinned for the session.
func (v *vault) readable(id string) (stored, bool) {
	if s, sleeps := v.sleeps[id]; sleeps {
		return stored{files: s.files}, true
	}
	s, exists := v.snapshots[id]
	return s, exists && (!s.deleted || s.pinned)
}

var (
	noSnapshot     = &events.Refusal{Reason: events.ReasonNotFound, Message: "there is no such snapshot"}
	snapshotGone   = events.Result{Outcome: events.OutcomeFailed, Reason: events.ReasonNotFound}
	storeIsDown    = events.Result{Outcome: events.OutcomeFailed, Reason: "snapshot_store"}
	rolledBackOver = events.Result{Outcome: events.OutcomeCancelled, Reason: "rolled_back"}
	// fillKey lets a transcript end a fill as it ends a transfer.
	fillKey = record.WorkKey(producer, "fill")
)

// commit stores a snapshot, unless its id has one.
func (a *attempt) commit(key string, work record.SnapshotWork, files string) events.Result {
	if _, exists := a.snapshots[work.ID]; !exists {
		a.note(seen, "snapshot%s", cmp.Or(files, " of no files"))
		a.promise(a.abandoned || files == a.files, snapshotsHold, "a snapshot lacks what the workspace holds")
		twice := slices.ContainsFunc(slices.Collect(maps.Values(a.snapshots)), func(s stored) bool { return s.key == key })
		a.promise(!twice || a.abandoned || a.strayCopy, once, "one event takes two snapshots")
		a.strayCopy = a.strayCopy || a.abandoned
		s := events.Snapshot{ID: work.ID, Name: work.Create.Name, Session: address.Session, Profile: a.editor.Profile, Added: snapshotBytes}
		a.snapshots[work.ID] = stored{Snapshot: inbox.Snapshot{Snapshot: s, Env: a.editor.Env}, files: files, key: key}
	}
	return inbox.Taken(a.snapshots[work.ID].Snapshot.Snapshot)
}

// carryOutOnVault reports whether an effect is one for snapshots.
func (a *attempt) carryOutOnVault(effect record.Effect) bool {
	switch e := effect.(type) {
	case *inbox.FindSnapshot:
		if s, found := a.lookUp(e.Ref, e.Confined); found {
			e.Found = &s.Snapshot
		} else {
			e.Refusal = noSnapshot
		}
	case *inbox.PinSnapshot:
		if s, found := a.lookUp(e.ID, false); found {
			a.note(written, "snapshot: pinned")
			s.pinned = true
			a.snapshots[e.ID] = s
		} else {
			e.Refusal = noSnapshot
		}
	case *inbox.CopySnapshot:
		if from, found := a.readable(e.From); a.storeDown {
			e.Result = storeIsDown
		} else if e.Result = snapshotGone; found {
			e.Result = a.commit(e.Key, e.Work, from.files)
		}
	case *inbox.Compare:
		r := a.stream()
		if s, found := a.readable(e.ID); r != nil && len(r.running) == 0 {
			if e.Likeness = record.Changed; found && s.files == r.files {
				e.Likeness = record.Same
			}
		}
	case inbox.Convey:
		a.note(seen, "convey %s", a.nameOf(a.ledger[e.Key].Cause))
		a.transfers = append(a.transfers, transfer{key: e.Key, snapshot: &e.Work})
	case inbox.Fill:
		a.note(seen, "fill")
		a.transfers = append(a.transfers, transfer{key: fillKey, snapshot: &record.SnapshotWork{ID: e.ID}})
	default:
		return false
	}
	return true
}

// conveyed ends the transfer of a snapshot's bytes.
func (a *attempt) conveyed(t transfer) {
	r, outcome := a.stream(), *t.outcome
	from, found := a.readable(t.snapshot.ID)
	switch {
	case r == nil:
		a.broken = errStream
		return
	case a.storeDown:
		outcome = storeIsDown
	case t.snapshot.Create == nil && !found:
		outcome = snapshotGone
	}
	switch {
	case t.key == fillKey:
		a.filled(r, from, outcome)
	case !slices.ContainsFunc(r.running, func(work work) bool { return work.key == t.key }):
	case outcome.Outcome != events.OutcomeOK:
		r.end(t.key, outcome)
	case t.snapshot.Create != nil:
		// The runner hears of the commit a moment later.
		a.commit(t.key, *t.snapshot, r.files)
		a.reply = func() { r.end(t.key, ok) }
	default:
		a.note(seen, "roll back to%s", cmp.Or(from.files, " no files"))
		a.promise(!a.rolledBack[t.key], once, "a rollback takes effect twice")
		for _, other := range slices.Clone(r.running) {
			if other.key != t.key {
				a.promise(other.background || a.fates[other.key].result != nil, inOrder, "a rollback ends work that it had to wait for")
				r.end(other.key, rolledBackOver)
			}
		}
		r.end(t.key, ok)
		a.rolledBack[t.key] = true
		a.write(r, from.files)
	}
}

func (a *attempt) filled(r *runner, from stored, outcome events.Result) {
	a.promise(outcome.Reason != events.ReasonNotFound, snapshotsHold, "a session has lost the snapshot that it is to be filled from")
	switch outcome.Reason {
	case "":
		a.promise(!r.used, workspaceSurvives, "a workspace that has been used is filled")
		r.files, r.used = from.files, true
		a.inbox.Filled()
	case storeIsDown.Reason:
		a.broken = errStream
	default:
		a.broken = sandboxError(signals.FaultRefused)
	}
}

// write changes a runner's files.
func (a *attempt) write(r *runner, files string) {
	if r.files = files; r == a.runners[a.record.Incarnation] {
		a.files = files
	}
}

// fetchTaken gives a snapshot.create the result that the catalog bears out, whatever the runner says.
func (a *attempt) fetchTaken(entry *record.Entry, it item) {
	result := *it.outcome
	if s, exists := a.snapshots[entry.Snapshot.ID]; exists {
		result = inbox.Taken(s.Snapshot.Snapshot)
	}
	a.dropConveyance(it.key)
	a.transfers = append(a.transfers, transfer{key: it.key, outcome: &result})
	a.inbox.Fetching(it.key, it.offset)
}

func (a *attempt) dropConveyance(key string) {
	a.transfers = slices.DeleteFunc(a.transfers, func(t transfer) bool { return t.key == key && t.snapshot != nil })
}

// checkFiles looks at a runner that is about to start work.
func (a *attempt) checkFiles(r *runner) {
	a.promise(a.abandoned || r.files == a.files, snapshotsHold, "work sees files that are not the session's")
	alone := func(work work) bool { return work.snapshot && a.fates[work.key].result == nil }
	a.promise(!slices.ContainsFunc(r.running, alone), snapshotsHold, "work starts while a snapshot is taken or restored")
}

// checkSeed looks at a record that is about to replace the stored one.
func (a *attempt) checkSeed(next *record.Record) {
	if next.Open && !a.record.Open {
		a.files = a.snapshots[next.Seed].files
	}
	if r := a.runner(); next.Change.State.TakesWork() && r != nil && r.pod == next.Pod && r.journal == next.Journal && r.fence == a.Fence {
		a.promise(r.files == a.files, snapshotsHold, "the session is awake with files that are not its own")
	}
}

// checkSnapshotResult requires that a result says what has become of a snapshot or a rollback.
func (w *world) checkSnapshotResult(s *sent, result *events.Result) {
	succeeded := result.Outcome == events.OutcomeOK
	if result.Outcome == events.OutcomeLost || result.Reason == events.ReasonIDReused {
		return
	}
	switch request := s.Request.(type) {
	case *events.SnapshotCreate:
		_, exists := w.snapshots[result.Snapshot]
		w.promise(exists == succeeded, snapshotsHold, "a result names a snapshot that was never taken")
		kept := slices.ContainsFunc(slices.Collect(maps.Values(w.snapshots)), func(other stored) bool { return other.key == s.key && !other.deleted })
		w.promise(succeeded || !kept || w.strayCopy || s.log == w.control.id, snapshotsHold, "a snapshot is kept that its result denies")
	case *events.SnapshotRestore:
		w.promise(w.rolledBack[s.key] == succeeded || s.log == w.control.id, snapshotsHold, "a rollback's result is not what happened")
	case *events.SessionOpen:
		if request.From != "" && succeeded && w.fates[s.key].result == nil {
			w.promise(w.ledger[s.key].SettledAt.Before(w.record.OpenedAt) || w.record.Seed == "" || w.record.Change.Epoch > 0,
				snapshotsHold, "a fork is answered before it has its files")
		}
	}
}

var snapshotWork = []string{
	`snapshot.create {"name":"mine"}`, `snapshot.create {}`, `snapshot.restore {"snapshot":"mine"}`, `snapshot.restore {"snapshot":"base"}`,
	`snapshot.restore {"snapshot":"base"} confined=true`, `session.open {"from":"base"}`, `session.open {"from":"mine"}`,
}

// useSnapshots sends an event for them, perhaps to a sleeper or a closed session, or disturbs them.
func useSnapshots(w *world, n int) {
	switch n % 8 {
	case 0:
		w.setToWork(n/8, closes)
		sending(snapshotWork[5:])(w, n/97)
	case 1:
		sending(snapshotWork[:2])(w, n/8)
		w.settleBriefly()
		w.setToWork(n/17, slices.Concat(suspends, dozes[:1]))
		sending(slices.Concat(snapshotWork[:2], commands))(w, n/97)
	case 2:
		w.note(planned, "# a snapshot is deleted")
		w.deleteSnapshot(pick(n/8, "mine", "mine", "base"))
	case 3:
		w.storeDown = n/8%3 == 0
	case 4:
		sending(oddWork[:2])(w, n/8)
		sending(snapshotWork[2:4])(w, n/17)
		if w.settleBriefly(); n/97%2 == 0 {
			sendAgain(w, n/997)
		}
	default:
		w.setToWork(n/8, snapshotWork)
	}
}

// settleBriefly lets work end, and no time pass.
func (w *world) settleBriefly() {
	for i := 0; i < 300 && (w.proceed() || w.finishWork()); i++ {
	}
}
