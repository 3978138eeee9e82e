package reaper

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/vault"
)

type vaultRig struct {
	*rig
	*vault.Vault
	taken int
}

func newVaultRig(t *testing.T) *vaultRig {
	r := newRig(t)
	b, err := bucket.Open(bucket.FolderURL(t.TempDir()))
	require.NoError(t, err)
	return &vaultRig{rig: r, Vault: vault.New(vault.NewCatalog(r.store.Snapshots()), b, vault.Options{})}
}

// take stores an empty workspace.
func (r *vaultRig) take(d vault.Draft) string {
	r.taken++
	d.ID = fmt.Sprintf("snap-%032x", r.taken)
	_, err := r.Take(r.t.Context(), d, func(ctx context.Context, sink snapshot.Sink) error {
		cutter := snapshot.NewCutter(func(id snapshot.ID, content []byte) error {
			return sink.Put(ctx, snapshot.Chunk{ID: id, Encoded: snapshot.Encode(nil, content)})
		})
		require.NoError(r.t, snapshot.NewEncoder(cutter).Entry(snapshot.Entry{Type: snapshot.Folder}))
		root, err := cutter.Finish()
		require.NoError(r.t, err)
		return sink.Finish(ctx, root)
	})
	require.NoError(r.t, err)
	return d.ID
}

// surviving returns those of the snapshots that a pass leaves, some time from now.
func (r *vaultRig) surviving(after time.Duration, ids ...string) []string {
	r.pass(func(c *Config) { c.Vault, c.Now = r.Vault, c.Now.Add(after) })
	return slices.DeleteFunc(ids, func(id string) bool {
		_, err := r.Vault.Get(r.t.Context(), named(""), id)
		return vault.IsNotFound(err)
	})
}

func seeded(id string, fence uint64) func(*record.Record) {
	return func(rec *record.Record) { rec.Seed, rec.Fence = id, fence }
}

func TestADeletedSnapshotStaysForTheForksThatNeedIt(t *testing.T) {
	r := newVaultRig(t)
	pinnedBy := func(fork string) string {
		id := r.take(vault.Draft{Address: named("parent")})
		require.NoError(t, r.Pin(t.Context(), named(fork), id))
		_, err := r.Vault.Delete(t.Context(), named(""), id, false)
		require.NoError(t, err)
		return id
	}
	r.write("opening", asleep, closed)
	open, ended, opening := pinnedBy("open"), pinnedBy("ended"), pinnedBy("opening")
	r.write("open", asleep, seeded(open, 1))
	r.write("ended", asleep, seeded(ended, 1), closed)

	assert.Equal(t, []string{open, opening}, r.surviving(0, open, ended, opening))
	assert.Equal(t, []string{open}, r.surviving(1000*time.Hour, open, opening))
}

func TestASleepersSnapshotStaysUntilItsSessionHasMovedOn(t *testing.T) {
	r := newVaultRig(t)
	slept := func(name string, fence uint64) string {
		return r.take(vault.Draft{Address: named(name), Sleep: true, Fence: fence})
	}
	older, current, stowing, unrecorded, ended := slept("a", 1), slept("a", 2), slept("b", 5), slept("c", 1), slept("d", 1)
	r.write("a", asleep, seeded(current, 3))
	r.write("b", asleep, seeded("", 5))
	r.write("d", asleep, seeded(ended, 2), closed)

	assert.Equal(t, []string{current, stowing, unrecorded}, r.surviving(time.Hour, older, current, stowing, unrecorded, ended))
}
