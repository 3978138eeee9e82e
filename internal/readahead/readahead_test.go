package readahead

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestItReadsAllInOrder(t *testing.T) {
	content := make([]byte, 5*MaxPeek+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	read, err := io.ReadAll(New(t.Context(), iotest.DataErrReader(bytes.NewReader(content))))
	require.NoError(t, err)
	require.True(t, bytes.Equal(content, read))

	read, err = io.ReadAll(New(t.Context(), io.MultiReader(bytes.NewReader(content[:3]), iotest.ErrReader(io.ErrNoProgress))))
	require.ErrorIs(t, err, io.ErrNoProgress)
	require.Equal(t, content[:3], read)
}

func TestItStopsAtItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := New(t.Context(), rand.NewChaCha8([32]byte{}))
		for range 3 {
			synctest.Wait()
			pending, err := r.Peek(t.Context(), MaxPeek)
			require.NoError(t, err)
			require.Len(t, pending, 2*MaxPeek)
			r.Discard(MaxPeek)
		}
	})
}

func TestAWaitThatEndsLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, w := io.Pipe()
		r := New(t.Context(), source)
		_, _ = io.WriteString(w, "a")
		soon, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		pending, err := r.Peek(soon, 2)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Equal(t, "a", string(pending))

		_, _ = io.WriteString(w, "b")
		require.NoError(t, w.Close())
		pending, err = r.Peek(t.Context(), 3)
		require.ErrorIs(t, err, io.EOF)
		require.Equal(t, "ab", string(pending))
	})
}
