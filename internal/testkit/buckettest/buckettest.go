// Package buckettest holds any kind of bucket to what snapshots need of it.
package buckettest

import (
	"context"
	"crypto/rand"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/bucket"
)

// Run takes an empty bucket, and leaves it so.
func Run(t *testing.T, b bucket.Bucket) {
	ctx := t.Context()
	list := func(prefix string) (keys []string) {
		for object, err := range b.List(ctx, prefix) {
			require.NoError(t, err)
			assert.WithinDuration(t, time.Now(), object.Modified, time.Hour)
			assert.EqualValues(t, len(object.Key), object.Size)
			keys = append(keys, object.Key)
		}
		return keys
	}
	require.Empty(t, list(""))
	require.NoError(t, bucket.Check(ctx, b))

	keys := []string{"a/f/one.1", "a/f/one.2", "a/f/other", "a/g/one", "ab/f/one"}
	for _, key := range keys {
		require.NoError(t, b.Put(ctx, key, []byte(key)))
	}
	for prefix, want := range map[string][]string{"": keys, "a/": keys[:4], "a/f/one.": keys[:2], "b/": nil} {
		assert.Equal(t, want, list(prefix), prefix)
	}
	for part, want := range map[[2]int64]string{{0, 9}: "a/f/other", {4, 2}: "ot", {4, 100}: "other", {9, 1}: "", {50, 1}: ""} {
		got, err := b.Get(ctx, "a/f/other", part[0], part[1])
		require.NoError(t, err, part)
		assert.Equal(t, want, string(got))
	}

	large := make([]byte, 17<<20)
	rand.Read(large)
	require.NoError(t, b.Put(ctx, "large", large))
	end, err := b.Get(ctx, "large", int64(len(large)-100), 100)
	require.NoError(t, err)
	assert.Equal(t, large[len(large)-100:], end)

	ended, cancel := context.WithCancel(ctx)
	defer cancel()
	cancel()
	var cut error
	for _, cut = range b.List(ended, "") {
	}
	assert.ErrorIs(t, cut, context.Canceled, "a listing that is cut short must not pass for a whole one")

	for _, key := range append(keys, "large", "never/was") {
		require.NoError(t, b.Delete(ctx, key))
		_, err := b.Get(ctx, key, 0, 1)
		assert.ErrorIs(t, err, bucket.ErrNotFound)
	}
	assert.Empty(t, list(""))
}
