//go:build linux && cluster

package compare

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/bench/report"
)

const burstSize, busySessions = 50, 32

// crowd starts a burst of sessions, and measures throughput on some of them.
func crowd(r *rig) {
	sessions, waits := make([]*client.Session, burstSize), make(report.Samples, burstSize)
	began := time.Now()
	require.NoError(r, atOnce(burstSize, func(i int) error {
		sessions[i] = r.client.Session(fmt.Sprint("crowd-", i))
		err := echo(r.B, sessions[i])
		waits[i] = time.Since(began).Seconds()
		return err
	}))
	record(r.B, report.Row{Key: "burst_s", Title: "The first result of each of 50 new sessions", Unit: "s", Lullwake: waits.Summary()})

	require.NoError(r, atOnce(burstSize-busySessions, func(i int) error {
		_, err := do(r.B, sessions[busySessions+i], &events.SessionClose{})
		return err
	}))
	r.awaitPool()
	throughput(r, sessions[:busySessions])
}

func atOnce(n int, each func(i int) error) error {
	var group errgroup.Group
	for i := range n {
		group.Go(func() error { return each(i) })
	}
	return group.Wait()
}

func throughput(r *rig, sessions []*client.Session) {
	const window = 8 * time.Second
	var pods []string
	for _, session := range sessions {
		pods = append(pods, r.pod(session))
	}
	usual := startUsual(r, pods)
	var ours, theirs report.Samples
	rate := func(samples *report.Samples, run func(i int) error) func(int) {
		return func(int) {
			var done atomic.Int64
			began := time.Now()
			require.NoError(r, atOnce(len(sessions), func(i int) (err error) {
				for ; err == nil && time.Since(began) < window; done.Add(1) {
					err = run(i)
				}
				return err
			}))
			*samples = append(*samples, float64(done.Load())/time.Since(began).Seconds())
			// What one side leaves for Temporal to do must not slow the other.
			time.Sleep(4 * time.Second)
		}
	}
	interleave(sized(5), rate(&ours, func(i int) error { return echo(r.B, sessions[i]) }), rate(&theirs, usual))
	record(r.B, report.Row{
		Key: "throughput_ratio", Title: "Commands a second, 32 sessions", Unit: "a second",
		Lullwake: ours.Summary(), Baseline: theirs.Summary(), Target: report.Target{AtLeast: 5},
	})
}
