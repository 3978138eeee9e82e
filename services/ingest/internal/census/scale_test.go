package census

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/api"
)

func heap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkPage lists 50 sessions of tenants of two sizes. Each session has two labels, one of them its own.
func BenchmarkPage(b *testing.B) {
	for _, size := range []int{1000, 50_000} {
		r := newRig(b)
		r.fill(size)
		b.Run(fmt.Sprint(size, "/start"), func(b *testing.B) {
			for b.Loop() {
				r.Census = New(r.store)
				require.NoError(b, r.follower.CatchUp(b.Context()))
			}
			kept := heap()
			r.restart()
			b.ReportMetric((kept-heap())/float64(size), "B/session")
		})
		r.Census = New(r.store)
		require.NoError(b, r.follower.CatchUp(b.Context()))
		for _, name := range slices.Sorted(maps.Keys(pageRequests)) {
			request := pageRequests[name]
			request.Limit = 50
			b.Run(fmt.Sprint(size, "/", name), func(b *testing.B) { timePage(b, r, request) })
		}
	}
}

func timePage(b *testing.B, r rig, request api.ListRequest) {
	for b.Loop() {
		page, err := r.Sessions(b.Context(), "t", request)
		require.NoError(b, err)
		require.Len(b, page.Sessions, request.Limit)
	}
	b.ReportMetric(float64(b.Elapsed()/time.Duration(b.N))/float64(time.Millisecond), "ms/page")
}
