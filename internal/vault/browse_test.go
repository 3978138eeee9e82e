package vault

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestTheBucketAloneResolvesNames(t *testing.T) {
	r := newRig(t)
	deleted := r.named("a", "twice")
	r.remove(deleted)
	again, theirs, only := r.named("a", "twice"), r.named("b", "twice"), r.named("b", "only")
	manifests, _ := r.stored(".json")
	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(manifests[0]), idOf(99)+".x.json"), []byte(`{"format":2}`), 0o600))

	for ref, want := range map[string]Entry{"a/twice": again, "b/twice": theirs, "only": only, deleted.ID: deleted} {
		shelf, err := Browse(r.ctx, r.bucket, "t", ref)
		require.NoError(t, err)
		found, err := shelf.Find(ref)
		require.NoError(t, err)
		assert.Equal(t, want, found.Entry, ref)
	}
	shelf, err := Browse(r.ctx, r.bucket, "t", "")
	require.NoError(t, err)
	assert.Len(t, shelf.Found, 4)
	assert.ErrorIs(t, shelf.Unread, snapshot.ErrVersion)
	_, err = shelf.Find("twice")
	failsAs(t, events.ReasonConflict, "a/twice or b/twice", err)
	assert.Contains(t, WhyEmpty(r.ctx, r.bucket, "other"), "has no snapshots of tenant other, but has some of t")
}

// testdata/v1 is a store, and its catalog, as the first release with snapshots wrote them. Its one
// snapshot cites a pack that has been written again without what is dead.
func TestStoredFormats(t *testing.T) {
	r, want := newRig(t), files{"kept": "from the base", "new": "its own"}
	dir, err := filepath.Abs("testdata/v1")
	require.NoError(t, err)
	if _, err := os.Stat(dir); err != nil && os.Getenv("LULLWAKE_UPDATE_FIXTURES") != "" {
		base := r.take(r.draft("s", ""), files{"kept": want["kept"], "dead": filler("dead", 1000)})
		d := r.draft("s", base.ID)
		d.Name, d.Labels, d.Env, d.TTL = "name", map[string]string{"a": "b"}, map[string]string{"C": "d"}, 2_000_000*time.Hour
		require.NoError(t, r.Pin(r.ctx, at("fork"), r.take(d, want).ID))
		r.remove(base)
		r.collect()
		require.NoError(t, os.CopyFS(filepath.Join(dir, "store"), os.DirFS(r.dir)))
		require.NoError(t, os.Mkdir(filepath.Join(dir, "catalog"), 0o755))
		keys, err := r.table.Keys(r.ctx, key("t", ">"))
		require.NoError(t, err)
		for _, key := range keys {
			row, err := r.table.Last(r.ctx, key)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(dir, "catalog", key), row.Data, 0o644))
		}
		t.Skip("written")
	}

	require.NoError(t, os.CopyFS(r.dir, os.DirFS(filepath.Join(dir, "store"))))
	rows, err := os.ReadDir(filepath.Join(dir, "catalog"))
	require.NoError(t, err)
	for _, row := range rows {
		data, err := os.ReadFile(filepath.Join(dir, "catalog", row.Name()))
		require.NoError(t, err)
		_, err = r.table.Put(r.ctx, store.Row{Key: row.Name(), Data: data})
		require.NoError(t, err)
	}
	e, err := r.Find(r.ctx, at("s"), "name", true)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"C": "d"}, e.Env)
	assert.Equal(t, map[string]string{"a": "b"}, e.Labels)
	assert.NotZero(t, e.ExpiresAt)
	assert.Equal(t, r.size(), r.used())
	r.remove(e)
	r.collect()
	r.holds(e, want) // The pin has kept it.

	alone, err := bucket.Open(bucket.FolderURL(filepath.Join(dir, "store")))
	require.NoError(t, err)
	shelf, err := Browse(r.ctx, alone, "t", "")
	require.NoError(t, err)
	require.Len(t, shelf.Found, 1)
	assert.Equal(t, e, shelf.Found[0].Entry)
	source, err := shelf.Found[0].Open(r.ctx)
	require.NoError(t, err)
	got, err := readFiles(r.ctx, source, e.Root)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}
