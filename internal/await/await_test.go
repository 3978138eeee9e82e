package await

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTicksEndWithTheContextOrTheLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
		defer cancel()
		began := time.Now()
		var seen []time.Duration
		for now := range Ticks(ctx, time.Second) {
			seen = append(seen, now.Sub(began))
		}
		require.Equal(t, []time.Duration{time.Second, 2 * time.Second}, seen)
		for range Ticks(t.Context(), time.Second) {
			break
		}
		require.Equal(t, 3500*time.Millisecond, time.Since(began))
	})
}

func TestSleepSaysWhetherItWasCutShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		require.True(t, Sleep(ctx, 2*time.Second))
		require.False(t, Sleep(ctx, 2*time.Second))
	})
}

func TestAFlagIsUpOnceHoweverOftenItIsRaised(t *testing.T) {
	flag := make(Flag, 1)
	flag.Raise()
	flag.Raise()
	require.Len(t, flag, 1)
}
