package vault

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/vault/keep"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestSpaceComesBackFromUnderAReader(t *testing.T) {
	r := newRig(t)
	small := files{"small": "stays"}
	first := r.take(r.draft("s", ""), small.with("large", filler("goes", 500_000)))
	second := r.take(r.draft("s", first.ID), small)
	reader, err := r.Open(r.ctx, at("s"), second.ID)
	require.NoError(t, err)
	r.remove(first)
	r.remove(second)

	size := r.size()
	assert.NotEmpty(t, r.collect(func(c *Collection) { c.DryRun = true }))
	assert.Equal(t, size, r.size())

	r.collect()
	assert.Less(t, r.size(), int64(2000), "the pack that both use is written again without what is dead")
	assert.Equal(t, r.size(), r.used())
	read, err := readFiles(r.ctx, reader, reader.Root)
	require.NoError(t, err)
	assert.Equal(t, small, read)

	reader.Close()
	r.collect()
	assert.Zero(t, r.size())
	assert.Zero(t, r.used())
	r.collect(later(2 * keep.Lapse))
	assert.EqualValues(t, 1, r.records().CachedInfo().State.Msgs, "only the tenant's usage is left")
}

func TestAPinOutlastsDeletion(t *testing.T) {
	r := newRig(t)
	content := files{"a": "content"}
	e := r.take(r.draft("parent", ""), content)
	require.NoError(t, r.Pin(r.ctx, at("fork"), e.ID))
	r.remove(e)
	done := false
	ask := func(c *Collection) {
		c.Unpinned = func(context.Context, events.Address, Pin) (bool, error) { return done, nil }
	}
	r.collect(ask, later(1000*time.Hour))
	read, err := r.read(at("fork"), e.ID)
	require.NoError(t, err)
	assert.Equal(t, content, read)
	own := r.take(r.draft("fork", e.ID), content)
	assert.Zero(t, own.Added)

	done = true
	r.collect(ask)
	assert.True(t, IsNotFound(r.Pin(r.ctx, at("late"), e.ID)))
	r.holds(own, content)
}

func TestTheCatalogIsMadeAgainFromTheBucket(t *testing.T) {
	r := newRig(t)
	d := r.draft("s", "")
	d.Name, d.Labels, d.Env, d.TTL = "name", map[string]string{"a": "b"}, map[string]string{"C": "d"}, 1000*time.Hour
	first := r.take(d, files{"a": "first"})
	d = r.draft("s", first.ID)
	d.Sleep = true
	slept := r.take(d, files{"a": "first", "b": "second"})
	size := r.size()
	require.NoError(t, r.records().Purge(r.ctx))

	const adopted = "adopt: it is in the store, and was not in the catalog"
	assert.Equal(t, []string{adopted, adopted}, r.collect(later(100*time.Hour)))
	assert.Equal(t, size, r.size())
	assert.Equal(t, size, r.used())
	found, err := r.Find(r.ctx, at(""), "name", false)
	require.NoError(t, err)
	assert.Equal(t, first, found)
	found, err = r.Find(r.ctx, at(""), slept.ID, false)
	require.NoError(t, err, "a sleeper's workspace has become an ordinary snapshot")
	r.holds(found, files{"a": "first", "b": "second"})
}

func TestJunkInTheCatalogIsMadeUpFor(t *testing.T) {
	r := newRig(t)
	e := r.named("s", "name")
	for key, junk := range map[string]string{key("t", kindRecord, e.ID): `{"error":{}}`, key("t", kindUsage): "junk", key("other", kindRecord): ""} {
		_, err := r.js.Publish(r.ctx, "$KV.LULLWAKE_SESSIONS."+key, []byte(junk))
		require.NoError(t, err)
	}
	r.collect()
	r.holds(e, files{"a": "s"})
	assert.Equal(t, r.size(), r.used())
}

func TestAPassGivesUpOnAStoreThatHangs(t *testing.T) {
	r := newRig(t)
	for range 2 * mostFailures {
		r.remove(r.take(r.draft("s", ""), files{}))
	}
	working := r.bucket
	r.bucket = hungDeletes{working}
	skipped := slices.DeleteFunc(r.collect(), func(finding string) bool { return finding != "skip: no answer" })
	assert.Len(t, skipped, mostFailures)

	r.bucket = working
	r.collect()
	assert.Zero(t, r.size())
}

type hungDeletes struct{ bucket.Bucket }

func (hungDeletes) Delete(context.Context, string) error { return bucket.ErrNoAnswer }

func TestAnotherBucketCostsNoRecord(t *testing.T) {
	r := newRig(t)
	e := r.take(r.draft("s", ""), files{"a": "content"})
	right, foreign := r.bucket, filepath.Join(t.TempDir(), "photos", "2020", "cat.jpg")
	require.NoError(t, os.MkdirAll(filepath.Dir(foreign), 0o700))
	require.NoError(t, os.WriteFile(foreign, nil, 0o600))
	var err error
	r.bucket, err = bucket.Open(bucket.FolderURL(filepath.Join(foreign, "../../..")))
	require.NoError(t, err)
	assert.Empty(t, r.collect(later(1000*time.Hour)))
	assert.FileExists(t, foreign)

	r.bucket = right
	r.holds(e, files{"a": "content"})
}

func TestNoPackGoesWhileAManifestCannotBeRead(t *testing.T) {
	r := newRig(t)
	first := r.take(r.draft("s", ""), files{"a": "shared"})
	second := r.take(r.draft("s", first.ID), files{"a": "shared", "b": "new"})
	manifests, _ := r.stored(".json")
	require.NoError(t, os.WriteFile(manifests[1], []byte("junk"), 0o600))
	r.remove(first)
	_, size := r.stored(".pack")
	findings := r.collect()
	assert.Contains(t, findings[len(findings)-1], "keep: snapshot "+second.ID+" may need them until it is deleted")
	_, left := r.stored(".pack")
	assert.Equal(t, size, left)

	r.remove(second)
	r.collect()
	assert.Zero(t, r.size())
}

func TestASleepersSnapshotIsSalvagedHoweverFarItsRecordHadCome(t *testing.T) {
	r := newRig(t)
	for _, state := range []keep.State{keep.Pending, keep.Committed} {
		d, content := r.draft("s", ""), files{"a": string(state)}
		d.Sleep = true
		r.take(d, content)
		_, err := r.edit(r.ctx, "t", d.ID, func(r *keep.Record) bool {
			r.State = state
			return true
		})
		require.NoError(t, err)

		require.NoError(t, r.Salvage(r.ctx, "t", d.ID))
		r.collect(func(c *Collection) {
			c.Outgrown = func(context.Context, events.Address, Entry) (bool, error) { return true, nil }
		})
		listed, err := r.IDs(r.ctx, at("s"))
		require.NoError(t, err)
		assert.Contains(t, listed, d.ID)
		found, err := r.Find(r.ctx, at(""), d.ID, false)
		require.NoError(t, err)
		r.holds(found, content)
	}
}
