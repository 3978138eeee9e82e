package heap

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyASmallHeapIsGivenMoreRoom(t *testing.T) {
	becomes := func(percent uint64) {
		t.Helper()
		require.Eventually(t, func() bool {
			runtime.GC()
			now := []metrics.Sample{{Name: "/gc/gogc:percent"}}
			metrics.Read(now)
			return now[0].Value.Uint64() == percent
		}, time.Minute, time.Millisecond)
	}
	t.Setenv("GOGC", "")
	Relax()
	becomes(800)
	held := make([]byte, relaxed.headroom)
	becomes(100)
	runtime.KeepAlive(held)
	becomes(800)
}

func TestATightPaceCollectsSoonerOnlyInALargeHeap(t *testing.T) {
	require.Equal(t, 200, tight.percentFor(1<<20))
	require.Equal(t, 100, tight.percentFor(8<<20))
	require.Equal(t, 25, tight.percentFor(40<<20))
}
