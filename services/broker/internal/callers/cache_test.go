package callers

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/services/broker/internal/proxy"
)

// source is a store that answers with what was so when it was asked.
type source struct {
	live    atomic.Bool
	reads   atomic.Int32
	latency time.Duration
}

func (s *source) read(ctx context.Context) (finding, error) {
	s.reads.Add(1)
	live := s.live.Load()
	select {
	case <-time.After(s.latency):
	case <-ctx.Done():
		return finding{}, ctx.Err()
	}
	if !live {
		return finding{}, proxy.ErrUnknown
	}
	return finding{holds: func(time.Time) bool { return true }}, nil
}

// inBubble runs a test on a clock that moves only when all are waiting.
func inBubble(t *testing.T, life, latency time.Duration, test func(t *testing.T, s *source, get func(context.Context) error)) {
	synctest.Test(t, func(t *testing.T) {
		c, s := newCache(life), &source{latency: latency}
		test(t, s, func(ctx context.Context) error {
			_, err := c.get(ctx, "caller", s.read)
			return err
		})
	})
}

func TestAnEntryAgesFromTheStartOfItsSharedRead(t *testing.T) {
	inBubble(t, 2*time.Second, time.Second, func(t *testing.T, s *source, get func(context.Context) error) {
		s.live.Store(true)
		var all sync.WaitGroup
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		assert.ErrorIs(t, get(impatient), context.DeadlineExceeded)
		for range 100 {
			all.Go(func() { assert.NoError(t, get(t.Context())) })
		}
		all.Wait()
		s.live.Store(false)
		time.Sleep(time.Second - time.Nanosecond)
		assert.NoError(t, get(t.Context()))
		assert.EqualValues(t, 1, s.reads.Load())
		time.Sleep(time.Nanosecond)
		assert.ErrorIs(t, get(t.Context()), proxy.ErrUnknown)
	})
}

func TestALateComerDoesNotTakeAnOutdatedAnswer(t *testing.T) {
	for _, wasLive := range []bool{false, true} {
		inBubble(t, 100*time.Millisecond, time.Second, func(t *testing.T, s *source, get func(context.Context) error) {
			s.live.Store(wasLive)
			go func() { assert.Equal(t, wasLive, get(t.Context()) == nil) }()
			time.Sleep(500 * time.Millisecond)
			s.live.Store(!wasLive)
			assert.Equal(t, !wasLive, get(t.Context()) == nil)
			assert.EqualValues(t, 2, s.reads.Load())
		})
	}
}

func TestASilentStoreFailsAllWhoWaitAtOnce(t *testing.T) {
	inBubble(t, time.Second, time.Hour, func(t *testing.T, _ *source, get func(context.Context) error) {
		began := time.Now()
		go func() { assert.ErrorIs(t, get(t.Context()), context.DeadlineExceeded) }()
		time.Sleep(time.Second)
		assert.ErrorIs(t, get(t.Context()), context.DeadlineExceeded)
		assert.Equal(t, readTimeout, time.Since(began))
	})
}

func TestAnUnknownCallersFloodIsPaced(t *testing.T) {
	inBubble(t, time.Second, time.Microsecond, func(t *testing.T, s *source, get func(context.Context) error) {
		for began := time.Now(); time.Since(began) < time.Second; {
			require.ErrorIs(t, get(t.Context()), proxy.ErrUnknown)
		}
		assert.InDelta(t, readsBurst+readsPerSecond, s.reads.Load(), 2)
	})
}

func TestTheCacheIsBounded(t *testing.T) {
	c := newCache(time.Hour)
	for i := range maxEntries + 10 {
		_, _ = c.refresh(t.Context(), fmt.Sprint(i), func(context.Context) (finding, error) { return finding{}, nil })
	}
	assert.Equal(t, maxEntries, c.found.Len())
}
