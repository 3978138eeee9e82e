package sessions

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// awkwardTree makes what a copy gets wrong most often, and describeTree prints all that is to be kept of it.
const (
	awkwardTree = `set -e; mkdir -p t/empty t/locked; cd t
head -c 300000 /dev/urandom > random; printf 'odd' > "$(printf 'name-\377')"; echo '#!/bin/sh' > script; chmod 751 script
ln random hard; ln -s ../nowhere dangling; echo kept > locked/file; chmod 555 locked
dd if=/dev/zero of=sparse bs=1 count=1 seek=20000000 2>/dev/null; touch -d '2001-02-03 04:05:06' random empty`
	describeTree = `cd t; find . | sort | while read -r p; do stat -c '%N %F %a %Y' "$p"; [ ! -f "$p" ] || { stat -c '%h %s' "$p"; md5sum < "$p"; }; done | LC_ALL=C tr '\377' '~'
[ hard -ef random ] && [ "$(du -k sparse | cut -f1)" -lt 2000 ]`
)

func (p *probe) snapshot(name string) events.Result {
	p.t.Helper()
	return p.OK(p.Send(&events.SnapshotCreate{Name: name}))
}

// sibling returns a session of the same tenant that is not open yet.
func (p *probe) sibling() *probe {
	address := events.Address{Tenant: p.Tenant, Session: harness.UniqueName()}
	return closedWithTest(&probe{Session: harness.Probe(p.t, p.stack.Conn, address), t: p.t, stack: p.stack})
}

func (p *probe) forkOf(snapshot string) *probe {
	p.t.Helper()
	fork := p.sibling()
	fork.OK(fork.Send(&events.SessionOpen{From: snapshot}))
	return fork
}

func TestARollbackIsExactAndRunsNothingTwice(t *testing.T) {
	p := onShared(t)
	p.Run(awkwardTree)
	before := p.Run(describeTree)
	taken := p.snapshot("before")
	assert.True(t, events.IsSnapshotID(taken.Snapshot), taken.Snapshot)
	assert.EqualValues(t, 7, *taken.Files)
	assert.Greater(t, *taken.Added, int64(300_000))
	assert.Greater(t, *taken.Size, int64(600_000))
	p.requireResult(p.Send(&events.SnapshotCreate{Name: "before"}), events.OutcomeRejected, events.ReasonConflict)

	damage := &events.Exec{Command: shell("chmod 755 t/locked; rm -r t/locked t/empty t/hard; echo x >> t/random; touch t/new; echo ran >> ran")}
	p.SendAs("damage", damage, nil)
	server := p.Send(&events.Exec{Command: shell("echo up; while :; do echo x > t/busy; sleep 0.01; done"), Background: true})
	p.AwaitOutput(server, "up")
	p.SendAs("back", &events.SnapshotRestore{Snapshot: "before"}, nil)
	after := p.Exec(describeTree)
	assert.Equal(t, taken.Snapshot, p.OK("back").Snapshot)
	p.requireResult(server, events.OutcomeCancelled, "rolled_back")
	assert.Equal(t, before, *p.OK(after).Stdout)

	p.Run("touch since")
	p.SendAs("damage", damage, nil)
	p.SendAs("back", &events.SnapshotRestore{Snapshot: "before"}, nil)
	p.AwaitResults("back", 2)
	assert.Equal(t, "since\nt\n", p.Run("ls"), "a duplicate has run")
	p.requireResult(p.Send(&events.SnapshotRestore{Snapshot: "never-taken"}), events.OutcomeRejected, events.ReasonNotFound)
}

func TestASnapshotIsOfOneInstantWhileProcessesWrite(t *testing.T) {
	p := onShared(t)
	// At any instant, a has as many lines as z or one more. To read m takes a while.
	p.Run("mkdir a m z; head -c 8000000 /dev/urandom > m/big")
	writer := p.Send(&events.Exec{Command: shell("echo up; while :; do echo x >> a/log; echo x >> z/log; done"), Background: true})
	p.AwaitOutput(writer, "up")
	p.Run("until [ -s z/log ]; do sleep 0.01; done")
	id := p.snapshot("").Snapshot
	p.Run(`had=$(wc -l < z/log); while [ "$(wc -l < z/log)" = "$had" ]; do sleep 0.01; done`)
	p.OK(p.Send(&events.SnapshotRestore{Snapshot: id}))
	assert.Contains(t, []string{"0\n", "1\n"}, p.Run("echo $(( $(wc -l < a/log) - $(wc -l < z/log) ))"))
}

func TestASnapshotAndARollbackDoNotWaitForAWatch(t *testing.T) {
	p := onShared(t)
	watch := p.Send(&events.FileWatch{Path: "."})
	p.OK(p.Send(&events.SnapshotRestore{Snapshot: p.snapshot("").Snapshot}))
	p.requireResult(watch, events.OutcomeCancelled, "rolled_back")
}

func TestSnapshotsCountAgainstTheTenantsBudget(t *testing.T) {
	t.Parallel()
	stack := shared.Stack(t)
	p := closedWithTest(&probe{Session: harness.Probe(t, stack.Conn, events.Address{Tenant: "few-snapshots", Session: harness.UniqueName()}), t: t, stack: stack})
	p.Run("echo small > f")
	id := p.snapshot("").Snapshot
	p.Run("head -c 3000000 /dev/urandom > f")
	assert.Contains(t, p.requireResult(p.Send(&events.SnapshotCreate{}), events.OutcomeFailed, events.ReasonQuota).Message, "quota.snapshots")
	p.OK(p.Send(&events.SnapshotRestore{Snapshot: id}))
	assert.Equal(t, "small\n", p.Run("cat f"))
}

func TestAForkIsAnIndependentCopy(t *testing.T) {
	p := withProfile(t, `servers: {look: {command: "ls > seen; exec sleep 600"}}`)
	p.OK(p.Send(&events.SessionOpen{Env: map[string]string{"KEPT": "a", "REPLACED": "b"}}))
	p.Run(awkwardTree + "; cd; until [ -e seen ]; do sleep 0.05; done; rm seen")
	tree, taken := p.Run(describeTree), p.snapshot("base")
	p.Run("touch later")

	fork := p.sibling()
	open := fork.Send(&events.SessionOpen{From: "base", Env: map[string]string{"REPLACED": "c"}})
	assert.Equal(t, tree, fork.Run(describeTree), "work that was sent at once")
	fork.OK(open)
	assert.Equal(t, "a c\nseen\nt\n", fork.Run("echo $KEPT $REPLACED; until [ -s seen ]; do sleep 0.05; done; cat seen"), "its env, and what its server saw")
	fork.Run("echo changed > t/script")
	assert.Equal(t, tree, p.Run(describeTree))

	p.requireResult(p.Send(&events.SessionOpen{From: taken.Snapshot}), events.OutcomeRejected, events.ReasonConflict)
	p.Run("test -e later")
	stray := p.sibling()
	stray.requireResult(stray.Send(&events.SessionOpen{From: "never-taken"}), events.OutcomeRejected, events.ReasonNotFound)
	assert.Empty(t, stray.States())

	p.OK(p.Send(&events.SessionClose{}))
	assert.Equal(t, tree, p.forkOf(p.Address.Session+"/base").Run(describeTree), "a snapshot outlives its session")
	_, err := p.client().Snapshots().Delete(t.Context(), taken.Snapshot)
	require.NoError(t, err)
	assert.Less(t, *fork.snapshot("").Added, int64(100_000), "a fork shares the bytes of its origin, even once that is deleted")
}

func TestASleeperIsForkedWithNoWakeIfItsSnapshotIsCurrent(t *testing.T) {
	p := onShared(t)
	// forked reports whether the session had to wake, and what the fork then holds.
	forked := func() (woke bool, content string) {
		p.OK(p.Send(&events.SessionSuspend{}))
		epoch, fork := p.status().Epoch, p.sibling()
		results, err := p.client().Session(p.Address.Session).Fork(t.Context(), events.SessionOpen{}, fork.Address.Session)
		require.NoError(t, err)
		require.NoError(t, results[0].Err())
		return p.status().Epoch > epoch, fork.Run("cat f")
	}
	p.Run("echo one > f")
	p.snapshot("")
	p.Run("cat f")
	woke, content := forked()
	assert.False(t, woke)
	assert.Equal(t, "one\n", content)
	woke, _ = forked()
	assert.False(t, woke, "the first fork's snapshot has gone, and the earlier one is still current")

	// This process writes only as the sandbox stops, after all work and all snapshots.
	p.Run(`sh -c 'trap "echo two > f; exit" TERM; touch ready; while :; do sleep 0.05; done' >/dev/null 2>&1 & until [ -e ready ]; do sleep 0.05; done`)
	p.snapshot("")
	woke, content = forked()
	assert.True(t, woke)
	assert.Equal(t, "two\n", content)
}

func TestAnEphemeralSessionIsForkedWithItsProfile(t *testing.T) {
	p := onShared(t)
	p.OK(p.Send(&events.SessionOpen{Profile: "ephemeral"}))
	p.Run("echo kept > f")
	fork := p.forkOf(p.snapshot("").Snapshot)
	assert.Equal(t, "kept\n", fork.Run("cat f"))
	assert.Equal(t, "ephemeral", fork.status().Profile)
}

func TestNoTenantCanNameAnothersSnapshot(t *testing.T) {
	p := withProfile(t, "")
	id := p.snapshot("private").Snapshot
	other := newProbe(t, p.stack)
	for _, ref := range []string{id, "private", p.Address.Session + "/private"} {
		other.requireResult(other.Send(&events.SessionOpen{From: ref}), events.OutcomeRejected, events.ReasonNotFound)
		other.requireResult(other.Send(&events.SnapshotRestore{Snapshot: ref}), events.OutcomeRejected, events.ReasonNotFound)
		_, err := other.client().Snapshots().Delete(t.Context(), ref)
		require.ErrorIs(t, err, client.ErrNoSnapshot)
	}
	_, err := p.client().Snapshots().Get(t.Context(), id)
	require.NoError(t, err)
}

func TestACorruptSnapshotChangesNothingAndCanBeTriedAgain(t *testing.T) {
	p := withProfile(t, "")
	if p.stack.SnapshotDir == "" {
		t.Skip("the store is not a folder")
	}
	p.Run("head -c 2000000 /dev/urandom > big; echo old > small")
	id := p.snapshot("").Snapshot
	var pack string
	require.NoError(t, filepath.WalkDir(p.stack.SnapshotDir, func(path string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil && info.Size() > 1_000_000 && strings.Contains(path, p.Tenant) {
			pack = path
		}
		return nil
	}))
	whole, err := os.ReadFile(pack)
	require.NoError(t, err)
	spoilt := slices.Clone(whole)
	spoilt[len(spoilt)/2]++
	require.NoError(t, os.WriteFile(pack, spoilt, 0o600))

	p.Run("rm big; echo new > small")
	server := p.Send(&events.Exec{Command: shell("sleep 600"), Background: true})
	p.requireResult(p.Send(&events.SnapshotRestore{Snapshot: id}), events.OutcomeFailed, "snapshot_corrupt")
	assert.Equal(t, "small\nnew\n", p.Run("ls; cat small"))
	assert.Empty(t, p.Results(server), "a rollback that failed has ended a command")

	fork := p.sibling()
	refused := fork.requireResult(fork.Send(&events.SessionOpen{From: id}), events.OutcomeRejected, events.ReasonStartFailed)
	assert.Contains(t, refused.Message, "corrupt")
	require.NoError(t, os.WriteFile(pack, whole, 0o600))
	assert.Equal(t, "big\nsmall\nold\n", fork.Run("ls; cat small"))
}
