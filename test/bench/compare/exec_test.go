//go:build linux && cluster

package compare

import (
	"testing"
	"time"

	"github.com/lullwake/lullwake/test/bench/report"
	"github.com/lullwake/lullwake/test/harness"
)

func busyExec(b *testing.B, in *installation) {
	r := newRig(b, in, stock{}, "")
	pod := r.bare.awake(1)[0]
	ours, theirs := backToBack(b, func() error { return r.echo(r.first) }, func() error { return r.bare.echo(pod) })
	r.record(report.Row{
		Key: "busy_exec_ratio", Title: "A command, back to back", Unit: "ms",
		Lullwake: ours, Baseline: theirs, Target: report.Target{AtMost: 0.1},
	})
}

// backToBack times both sides in alternating batches.
func backToBack(b *testing.B, runOurs, runTheirs func() error) (ours, theirs *report.Summary) {
	const batchSize = 25
	var samples [2]report.Samples
	batch := func(samples *report.Samples, run func() error) func(int) {
		return func(int) {
			for range batchSize {
				samples.Add(timed(b, run))
			}
		}
	}
	interleave(runs(20), batch(&samples[0], runOurs), batch(&samples[1], runTheirs))
	return samples[0].Summary(), samples[1].Summary()
}

// idleExec takes turns among its pods, each of which is left alone for the whole quiet time.
func idleExec(b *testing.B, in *installation) {
	const quiet = 10 * time.Second
	r, pairs := newRig(b, in, stock{}, ""), runs(8)
	sessions, pods := r.awake(pairs), r.bare.awake(pairs)
	var ours, theirs report.Samples
	afterQuiet := func(samples *report.Samples, run func(i int) error) func(int) {
		began, used := time.Now(), make([]time.Duration, pairs)
		return func(round int) {
			i := round % pairs
			time.Sleep(max(quiet/16, used[i]+quiet-time.Since(began)))
			samples.Add(timed(b, func() error { return run(i) }))
			used[i] = time.Since(began)
		}
	}
	interleave(runs(40),
		afterQuiet(&ours, func(i int) error { return r.echo(sessions[i]) }),
		afterQuiet(&theirs, func(i int) error { return r.bare.echo(pods[i]) }))
	r.record(report.Row{
		Key: "idle_exec_ratio", Title: "A command after 10 s of quiet", Unit: "ms",
		Lullwake: ours.Summary(), Baseline: theirs.Summary(), Target: report.Target{AtMost: 0.15},
	})

	var resident report.Samples
	for _, session := range sessions {
		resident = append(resident, harness.StatusMiB(r, *must(b, session, command("cat /proc/$PPID/status")).Stdout, "VmRSS"))
	}
	r.record(report.Row{Key: "runner_rss_mib", Title: "An idle runner", Unit: "MiB", Lullwake: resident.Summary(), Target: report.Target{AtMost: 15}})
}
