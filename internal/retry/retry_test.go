package retry

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPausesDoubleUntilTheContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		began := time.Now()
		var minutes []int
		for try := range Tries(ctx, Doubling(time.Minute, 15*time.Minute)) {
			require.Len(t, minutes, try)
			minutes = append(minutes, int(time.Since(began).Minutes()))
			if try == 6 {
				cancel()
			}
		}
		require.Equal(t, []int{0, 1, 3, 7, 15, 30, 45}, minutes)
		require.Equal(t, 45*time.Minute, time.Since(began))

		tries := 0
		for range Tries(ctx, Doubling(time.Minute, time.Minute)) {
			tries++
		}
		require.Equal(t, 1, tries, "with a context that has ended")
	})
}
