//go:build linux && cluster

package compare

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/bench/report"
)

const crowd = 32

// burst takes every ready sandbox at once.
func burst(b *testing.B, in *installation) {
	n := sized(20)
	r := newRig(b, in, stock{spares: n}, "")
	r.closeAll()
	var times [2]report.Samples
	measure := func(side int, start func(i int) error) {
		r.fromStock(func() {
			time.Sleep(time.Second) // for the end of the last pod's start
			times[side].Add(timed(b, func() error { return atOnce(n, start) }))
		})
	}
	interleave(runs(5), func(int) {
		sessions := r.newSessions(n)
		measure(0, func(i int) error { return r.echo(sessions[i]) })
		r.closeAll()
	}, func(int) {
		measure(1, func(int) error {
			_, err := r.bare.start()
			return err
		})
		r.bare.release()
	})
	r.record(report.Row{
		Key: "burst_ratio", Title: fmt.Sprintf("%d new sessions at once", n), Unit: "ms",
		Lullwake: times[0].Summary(), Baseline: times[1].Summary(), Target: atFullSize(report.Target{AtMost: 0.5}),
	})
}

func throughput(b *testing.B, in *installation) {
	n, window := sized(crowd), time.Duration(max(2, runs(8)))*time.Second
	r := newRig(b, in, stock{}, "")
	r.closeAll()
	sessions, waits, began := r.newSessions(n), make(report.Samples, n), time.Now()
	require.NoError(b, atOnce(n, func(i int) error {
		err := r.echo(sessions[i])
		waits[i] = time.Since(began).Seconds()
		return err
	}))
	r.record(report.Row{Key: "burst_s", Title: fmt.Sprintf("Each of %d new sessions, with no sandbox ready", n), Unit: "s", Lullwake: waits.Summary()})

	usual := startUsual(r, r.bare.awake(n))
	var ours, theirs report.Samples
	rate := func(samples *report.Samples, run func(i int) error) func(int) {
		return func(int) {
			// What one side has left for Temporal to do must not slow the other.
			time.Sleep(window / 2)
			var done atomic.Int64
			began := time.Now()
			require.NoError(b, atOnce(n, func(i int) (err error) {
				for ; err == nil && time.Since(began) < window; done.Add(1) {
					err = run(i)
				}
				return err
			}))
			*samples = append(*samples, float64(done.Load())/time.Since(began).Seconds())
		}
	}
	interleave(runs(5), rate(&ours, func(i int) error { return r.echo(sessions[i]) }), rate(&theirs, usual))
	r.record(report.Row{
		Key: "throughput_ratio", Title: fmt.Sprintf("Commands in %d sessions", n), Unit: "a second",
		Lullwake: ours.Summary(), Baseline: theirs.Summary(), Target: atFullSize(report.Target{AtLeast: 16}),
	})
}
