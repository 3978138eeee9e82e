package vault

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/vault/keep"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

func manyFiles(count, size int) files {
	f := files{}
	for i := range count {
		name := fmt.Sprint("file-", i)
		f[name] = filler(name, size)
	}
	return f
}

func TestASnapshotStoresOnlyWhatItsBaseLacks(t *testing.T) {
	r := newRig(t)
	r.packSize = 1 << 20
	before := manyFiles(5000, 1000)
	first := r.take(r.draft("s", ""), before)
	assert.EqualValues(t, 5000, first.Files)
	assert.EqualValues(t, 5_000_000, first.Size)
	packs, size := r.stored(".pack")
	assert.Len(t, packs, 6)
	assert.Equal(t, size, first.Added)

	after := before.with("file-7", "changed")
	second := r.take(r.draft("s", first.ID), after)
	assert.Less(t, second.Added, int64(snapshot.MaxPiece))
	r.holds(first, before)
	r.holds(second, after)
	assert.Equal(t, r.size(), r.used())

	copied, err := r.Copy(r.ctx, r.draft("s", second.ID))
	require.NoError(t, err)
	assert.Zero(t, copied.Added)
	r.holds(copied, after)
	_, err = r.Copy(r.ctx, r.draft("s", idOf(999)))
	assert.True(t, IsNotFound(err), err)
}

func TestARepeatCommitsNoSecondSnapshot(t *testing.T) {
	r := newRig(t)
	d := r.draft("s", "")
	d.Name, d.Fence = "once", 2
	cut := errors.New("cut off")
	_, err := r.Take(r.ctx, d, func(context.Context, snapshot.Sink) error { return cut })
	require.ErrorIs(t, err, cut)
	_, err = r.Find(r.ctx, at("s"), "once", false)
	require.True(t, IsNotFound(err), err)

	stale := d
	stale.Fence = 1
	_, err = r.Take(r.ctx, stale, files{"a": "stale"}.capture)
	require.ErrorContains(t, err, "a later task")

	first, size := r.take(d, files{"a": "first"}), r.size()
	assert.Equal(t, first.Root, r.take(d, files{"a": "second"}).Root)
	assert.Equal(t, size, r.size())
	r.holds(first, files{"a": "first"})
}

func TestTheWriterBelievesNothing(t *testing.T) {
	r := newRig(t)
	honest := r.take(r.draft("s", ""), files{"a": "content"})
	put := func(id snapshot.ID, encoded []byte) func(context.Context, snapshot.Sink) error {
		return func(ctx context.Context, sink snapshot.Sink) error {
			// It goes on as if nothing had been refused.
			_ = sink.Put(ctx, snapshot.Chunk{ID: id, Encoded: encoded})
			_ = files{}.capture(ctx, sink)
			return nil
		}
	}
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	huge := make([]byte, 8*snapshot.MaxChunk)
	for says, capture := range map[string]func(context.Context, snapshot.Sink) error{
		"other content than its id": put(plain("wanted").ID, plain("forged").Encoded),
		"cannot be decompressed":    put(snapshot.Sum(huge), encoder.EncodeAll(huge, []byte{1})),
		"takes 8388609 bytes":       put(snapshot.Sum(huge), append([]byte{0}, huge...)),
		"which was not sent":        files{"a": "never sent"}.claim,
		"is not a root":             func(ctx context.Context, sink snapshot.Sink) error { return sink.Finish(ctx, plain("content").ID) },
		"and it has 7": func(ctx context.Context, sink snapshot.Sink) error {
			return sendTree(ctx, sink, func(tree *snapshot.Encoder) error { return addFile(tree, "a", plain("content").ID, 6) })
		},
	} {
		d := r.draft("s", honest.ID)
		_, err := r.Take(r.ctx, d, capture)
		failsAs(t, wire.ReasonSnapshotCorrupt, says, err)
		_, err = r.Get(r.ctx, at("s"), d.ID)
		assert.True(t, IsNotFound(err), says)
	}
	_, err = r.Take(r.ctx, r.draft("s", honest.ID), func(context.Context, snapshot.Sink) error { return nil })
	require.ErrorContains(t, err, "no tree")

	r.collect()
	r.holds(honest, files{"a": "content"})
	packs, _ := r.stored(".pack")
	assert.Len(t, packs, 1, "what the others wrote is collected")
	assert.Zero(t, r.take(r.draft("s", honest.ID), files{"a": "content"}).Added, "and the base is still good to build on")
}

func TestARunnerLearnsOnlyOfWhatItsBaseCites(t *testing.T) {
	r := newRig(t)
	// All of these are in one family, and "removed" is in a pack that the fork's base uses.
	old := r.take(r.draft("parent", ""), files{"a": "shared", "b": "removed"})
	base := r.take(r.draft("parent", old.ID), files{"a": "shared"})
	r.take(r.draft("sibling", base.ID), files{"a": "shared", "b": "the sibling's"})
	foreign := r.draft("fork", "")
	foreign.Tenant = "other"
	r.take(foreign, files{"a": "another tenant's"})

	lacks := func(d Draft, content string) (missing bool) {
		_, err := r.Take(r.ctx, d, func(ctx context.Context, sink snapshot.Sink) error {
			answer, err := sink.Missing(ctx, []snapshot.ID{plain(content).ID})
			require.NoError(t, err)
			missing = answer[0]
			return files{"a": content}.claim(ctx, sink)
		})
		require.Equal(t, missing, err != nil, "a tree may cite only what counts as stored: %v", err)
		return missing
	}
	assert.False(t, lacks(r.draft("fork", base.ID), "shared"))
	assert.True(t, lacks(r.draft("stranger", foreign.ID), "another tenant's"))
	reader, err := r.Open(r.ctx, at("fork"), base.ID)
	require.NoError(t, err)
	defer reader.Close()
	for _, secret := range []string{"removed", "the sibling's", "another tenant's", "nobody's"} {
		assert.True(t, lacks(r.draft("fork", base.ID), secret), secret)
		err := reader.Fetch(r.ctx, []snapshot.ID{plain(secret).ID}, func([]byte) error { return nil })
		assert.EqualError(t, err, "a chunk is missing: "+plain(secret).ID.String())
	}
	assert.False(t, lacks(r.draft("fork", base.ID), "shared"), "asking did not get the base condemned")
}

func TestDamageIsNamedAndNotBuiltOn(t *testing.T) {
	content := files{"a": "some content", "b": "more"}
	rewrite := func(change func([]byte) []byte) func(string) error {
		return func(name string) error {
			data, err := os.ReadFile(name)
			return errors.Join(err, os.WriteFile(name, change(data), 0o600))
		}
	}
	for says, c := range map[string]struct {
		suffix string
		harm   func(string) error
	}{
		"other content than its id": {".pack", rewrite(func(b []byte) []byte { return bytes.Replace(b, []byte("some"), []byte("same"), 1) })},
		"is damaged":                {".pack", rewrite(func(b []byte) []byte { b[len(b)-9]++; return b })},
		"is cut short":              {".pack", rewrite(func(b []byte) []byte { return b[:len(b)-1] })},
		".pack is not in the store": {".pack", os.Remove},
		"is no manifest":            {".json", rewrite(func(b []byte) []byte { return b[:20] })},
		"manifest is not in":        {".json", os.Remove},
	} {
		t.Run(says, func(t *testing.T) {
			r := newRig(t)
			e := r.take(r.draft("s", ""), content)
			names, _ := r.stored(c.suffix)
			require.NoError(t, c.harm(names[0]))
			_, err := r.read(at("s"), e.ID)
			failsAs(t, wire.ReasonSnapshotCorrupt, says, err)

			r.holds(r.take(r.draft("s", e.ID), content), content)
			sound, err := r.Verify(r.ctx)
			assert.Equal(t, 1, sound)
			assert.ErrorContains(t, err, e.ID)
		})
	}
}

func TestTheBudgetHoldsForWritersSideBySide(t *testing.T) {
	r := newRig(t)
	r.budget.Store(350_000)
	taken, refusals := make([]Entry, 8), make([]error, 8)
	var writers sync.WaitGroup
	for i := range taken {
		writers.Go(func() {
			taken[i], refusals[i] = r.Take(r.ctx, r.draft(fmt.Sprint(i), ""), manyFiles(1, 100_000).capture)
		})
	}
	writers.Wait()
	var kept []Entry
	for i, err := range refusals {
		if err == nil {
			kept = append(kept, taken[i])
		} else {
			failsAs(t, events.ReasonQuota, "raise quota.snapshots", err)
		}
	}
	require.Len(t, kept, 3)
	assert.LessOrEqual(t, r.size(), r.budget.Load())

	other := r.draft("s", "")
	other.Tenant = "other"
	r.take(other, manyFiles(1, 100_000))
}

func TestWhatIsDeletedMakesRoomAtOnce(t *testing.T) {
	r := newRig(t)
	r.budget.Store(150_000)
	first := r.take(r.draft("s", ""), files{"a": filler("first", 100_000)})
	r.remove(first)
	r.take(r.draft("s", first.ID), files{"a": filler("second", 100_000)})
	assert.Less(t, r.size(), r.budget.Load())
}

func TestManySnapshotsInARowLeaveFewPacksToRead(t *testing.T) {
	r := newRig(t)
	content, last := files{}, Entry{}
	for i := range 3 * manyScraps {
		content = content.with(fmt.Sprint(i), fmt.Sprint("content ", i))
		last = r.take(r.draft("s", last.ID), content)
	}
	reader, err := r.Open(r.ctx, at("s"), last.ID)
	require.NoError(t, err)
	defer reader.Close()
	assert.LessOrEqual(t, len(reader.shared.packs), manyScraps+1)
	r.holds(last, content)
}

func TestNothingIsCommittedOnAPackThatHasGone(t *testing.T) {
	r := newRig(t)
	content := files{"a": "content"}
	base := r.take(r.draft("s", ""), content)
	packs, _ := r.stored(".pack")
	more := content.with("b", "more")
	_, err := r.Take(r.ctx, r.draft("s", base.ID), func(ctx context.Context, sink snapshot.Sink) error {
		require.NoError(t, os.Remove(packs[0]))
		return more.capture(ctx, sink)
	})
	failsAs(t, wire.ReasonSnapshotCorrupt, "is not in the store", err)
	_, err = r.Copy(r.ctx, r.draft("s", base.ID))
	failsAs(t, wire.ReasonSnapshotCorrupt, "is not in the store", err)

	r.holds(r.take(r.draft("s", base.ID), more), more)
}

func TestDamageThatOneSnapshotShowsIsNotInheritedFromAnother(t *testing.T) {
	r := newRig(t)
	content := files{"a": "some content"}
	first := r.take(r.draft("s", ""), content)
	packs, _ := r.stored(".pack")
	content = content.with("b", "more")
	second := r.take(r.draft("s", first.ID), content)
	data, err := os.ReadFile(packs[0])
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(packs[0], bytes.Replace(data, []byte("some"), []byte("same"), 1), 0o600))
	_, err = r.read(at("s"), first.ID)
	require.ErrorIs(t, err, snapshot.ErrCorrupt)
	r.remove(first)
	r.collect()

	third := r.take(r.draft("s", second.ID), content)
	r.holds(third, content)
	_, err = r.Copy(r.ctx, r.draft("s", second.ID))
	failsAs(t, wire.ReasonSnapshotCorrupt, "has been found damaged", err)

	r.remove(second)
	r.remove(third)
	for range 3 {
		r.collect(later(2 * keep.Lapse))
	}
	assert.EqualValues(t, 1, r.records().CachedInfo().State.Msgs, "only the tenant's usage is left")
}

func TestARunnerCannotHaveASoundBaseCondemned(t *testing.T) {
	r := newRig(t)
	content := files{"a": "content"}
	base := r.take(r.draft("parent", ""), content)
	madeUp := base.Root
	madeUp[len(madeUp)-1]++
	reader, err := r.Open(r.ctx, at("fork"), base.ID)
	require.NoError(t, err)
	defer reader.Close()
	require.Error(t, reader.Fetch(r.ctx, []snapshot.ID{madeUp}, func([]byte) error { return nil }))
	_, err = r.Take(r.ctx, r.draft("fork", base.ID), func(ctx context.Context, sink snapshot.Sink) error { return sink.Finish(ctx, madeUp) })
	require.Error(t, err)

	assert.Zero(t, r.take(r.draft("sibling", base.ID), content).Added)
}
