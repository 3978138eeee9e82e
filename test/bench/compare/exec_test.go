//go:build linux && cluster

package compare

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/test/bench/report"
	"github.com/lullwake/lullwake/test/harness"
)

// awake starts sessions, and returns them and their pods once the pool has settled.
func (r *rig) awake(n int) (sessions []*client.Session, pods []string) {
	for i := range n {
		session := r.client.Session(fmt.Sprint("awake-", i))
		require.NoError(r, echo(r.B, session))
		sessions, pods = append(sessions, session), append(pods, r.pod(session))
	}
	r.awaitPool()
	return sessions, pods
}

func busyExec(r *rig) {
	const backToBack = 50
	sessions, pods := r.awake(1)
	var ours, theirs report.Samples
	batch := func(samples *report.Samples, run func() error) func(int) {
		return func(int) {
			for range backToBack {
				samples.Add(timed(r.B, run))
			}
		}
	}
	interleave(sized(10),
		batch(&ours, func() error { return echo(r.B, sessions[0]) }),
		batch(&theirs, func() error { return r.bare.echo(pods[0]) }))
	record(r.B, report.Row{
		Key: "busy_exec_ratio", Title: "A command, back to back", Unit: "ms",
		Lullwake: ours.Summary(), Baseline: theirs.Summary(), Target: report.Target{AtMost: 0.25},
	})
}

// idleExec takes turns among its pods, each of which is left alone for the whole quiet time.
func idleExec(r *rig) {
	const quiet, pairs = 10 * time.Second, 8
	sessions, pods := r.awake(2 * pairs)
	var ours, theirs report.Samples
	used := make([]time.Time, 2*pairs)
	for i := range used {
		used[i] = time.Now()
	}
	afterQuiet := func(i int, samples *report.Samples, run func() error) {
		time.Sleep(max(quiet/(2*pairs), time.Until(used[i].Add(quiet))))
		samples.Add(timed(r.B, run))
		used[i] = time.Now()
	}
	interleave(sized(5*pairs), func(round int) {
		i := round % pairs
		afterQuiet(i, &ours, func() error { return echo(r.B, sessions[i]) })
	}, func(round int) {
		i := pairs + round%pairs
		afterQuiet(i, &theirs, func() error { return r.bare.echo(pods[i]) })
	})
	record(r.B, report.Row{
		Key: "idle_exec_ratio", Title: "A command after 10 s of quiet", Unit: "ms",
		Lullwake: ours.Summary(), Baseline: theirs.Summary(), Target: report.Target{AtMost: 0.6},
	})

	var resident report.Samples
	for _, session := range sessions {
		resident = append(resident, harness.StatusMiB(r, *must(r.B, session, command("cat /proc/$PPID/status")).Stdout, "VmRSS"))
	}
	record(r.B, report.Row{Key: "runner_rss_mib", Title: "An idle runner", Unit: "MiB", Lullwake: resident.Summary(), Target: report.Target{AtMost: 20}})
}
