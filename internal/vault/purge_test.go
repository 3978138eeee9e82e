package vault

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/vault/keep"
	"github.com/lullwake/lullwake/pkg/events"
)

func (r *rig) has(text string) bool {
	names, _ := r.stored("")
	for _, name := range names {
		data, err := os.ReadFile(name)
		require.NoError(r.t, err)
		if strings.Contains(string(data), text) {
			return true
		}
	}
	return false
}

// forked takes a snapshot of a parent's, and a fork's that shares most of its pack.
func (r *rig) forked() (parent, fork Entry, common files) {
	common = files{"common": filler("common", 100_000)}
	parent = r.take(r.draft("parent", ""), common.with("private", "the secret"))
	require.NoError(r.t, r.Pin(r.ctx, at("fork"), parent.ID))
	return parent, r.take(r.draft("fork", parent.ID), common), common
}

func letGo(done bool) func(context.Context, events.Address, Pin) (bool, error) {
	return func(context.Context, events.Address, Pin) (bool, error) { return done, nil }
}

func TestWhatAPurgeHadToKeepIsErasedOnceItIsLetGo(t *testing.T) {
	r := newRig(t)
	parent, fork, common := r.forked()
	kept, found, err := r.Purge(r.ctx, at("parent"), letGo(false))
	require.NoError(t, err)
	require.True(t, found)
	require.Len(t, kept, 2)
	assert.Equal(t, parent.ID, kept[0].Name)
	assert.Contains(t, kept[0].Why, "fork")
	require.True(t, r.has("the secret"))

	r.collect(func(c *Collection) { c.Unpinned = letGo(true) })
	assert.False(t, r.has("the secret"))
	r.holds(fork, common)
}

func TestAPurgeFindsTheChunksOfASnapshotThatIsLongForgotten(t *testing.T) {
	r := newRig(t)
	parent, fork, common := r.forked()
	r.remove(parent)
	r.collect(func(c *Collection) { c.Unpinned = letGo(true) })
	r.collect(later(2 * keep.Lapse))
	packs, _ := r.stored(".pack")
	for _, pack := range packs {
		require.NoError(t, os.Chtimes(pack, time.Time{}, time.Now().Add(-2*keep.Lapse)))
	}
	require.True(t, r.has("the secret"), "a pack that is mostly needed stays as it is")

	_, _, err := r.Purge(r.ctx, at("parent"), letGo(true))
	require.NoError(t, err)
	assert.False(t, r.has("the secret"))
	r.holds(fork, common)
}
