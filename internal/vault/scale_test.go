package vault

import (
	"context"
	"encoding/binary"
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/snapshot"
)

func liveHeap() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// reportHeap reports by how much the live heap grows while run does.
func reportHeap(b *testing.B, unit string, run func()) {
	defer debug.SetGCPercent(debug.SetGCPercent(25))
	runtime.GC()
	before, peak := liveHeap(), make(chan uint64)
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	go func() {
		most := before
		for range await.Ticks(ctx, time.Millisecond) {
			most = max(most, liveHeap())
		}
		peak <- most
	}()
	run()
	stop()
	b.ReportMetric(float64(<-peak-before)/(1<<20), unit)
}

// BenchmarkMemory shows what taking and reading a snapshot costs the worker, at several sizes.
func BenchmarkMemory(b *testing.B) {
	for _, tree := range []struct{ files, size int }{{512, 1 << 20}, {5120, 1 << 20}, {20_000, 1 << 10}, {200_000, 1 << 10}} {
		b.Run(fmt.Sprintf("%d files of %d KiB", tree.files, tree.size>>10), func(b *testing.B) {
			r, encoded := newRig(b), make([]byte, 1+tree.size)
			capture := func(ctx context.Context, sink snapshot.Sink) error {
				return sendTree(ctx, sink, func(entries *snapshot.Encoder) error {
					for i := range tree.files {
						binary.BigEndian.PutUint64(encoded[1:], uint64(i))
						id := snapshot.Sum(encoded[1:])
						require.NoError(b, sink.Put(ctx, snapshot.Chunk{ID: id, Encoded: encoded}))
						require.NoError(b, addFile(entries, fmt.Sprintf("%07d", i), id, tree.size))
					}
					return nil
				})
			}
			for b.Loop() {
				d := r.draft("s", "")
				reportHeap(b, "MiB/write", func() {
					_, err := r.Take(r.ctx, d, capture)
					require.NoError(b, err)
				})
				reportHeap(b, "MiB/read", func() { require.NoError(b, r.verify(r.ctx, "t", d.ID)) })
			}
		})
	}
}

// BenchmarkCollect makes a pass with nothing to do over sleepers, each a family of its own.
func BenchmarkCollect(b *testing.B) {
	const sleepers = 5000
	r := newRig(b)
	r.bucket = memoryBucket{map[string]object{}, openGate(), 1000}
	for i := range sleepers {
		d := r.draft(fmt.Sprint("session-", i), "")
		d.Sleep = true
		r.take(d, files{"a": "content"})
	}
	for b.Loop() {
		require.Empty(b, r.collect())
	}
	b.ReportMetric(float64(r.records().CachedInfo().State.Bytes)/sleepers, "NATS-B/sleeper")
}
