//go:build linux && cluster

package compare

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/bench/report"
)

// legs are the times of starts, whole and in parts. The same watches divide those of both sides.
type legs struct{ whole, request, cluster, command report.Samples }

type moments struct{ began, asked, ready, ended time.Time }

// measure times start. asked and ready match the changes that end its first two parts.
func (l *legs) measure(r *rig, asked, ready func(change) bool, start func(ready func() change) error) moments {
	awaitAsked, awaitReady := r.bare.expect(asked), r.bare.expect(ready)
	m := moments{began: time.Now()}
	m.ended = m.began.Add(timed(r.B, func() error { return start(awaitReady) }))
	m.asked, m.ready = awaitAsked().at, awaitReady().at
	l.whole.Add(m.ended.Sub(m.began))
	l.request.Add(m.asked.Sub(m.began))
	l.cluster.Add(m.ready.Sub(m.asked))
	l.command.Add(m.ended.Sub(m.ready))
	return m
}

func startRow(key, title string, atMost float64, ours, theirs *legs) report.Row {
	part := func(key, title string, ours, theirs report.Samples) report.Row {
		return report.Row{Key: key, Title: title, Unit: "ms", Lullwake: ours.Summary(), Baseline: theirs.Summary()}
	}
	row := part(key, title, ours.whole, theirs.whole)
	row.Target, row.Parts = report.Target{AtMost: atMost}, []report.Row{
		part("request", "Until the cluster has the request", ours.request, theirs.request),
		part("cluster", "Until it shows the sandbox as ready", ours.cluster, theirs.cluster),
		part("command", "Until the result", ours.command, theirs.command),
	}
	return row
}

// stagger spreads the rounds evenly over the second at which the kubelet looks at its containers.
// Where in it a start falls decides much of its time, so both sides get the same places.
func stagger(round, rounds int) {
	const settle = 300 * time.Millisecond
	time.Sleep(settle + time.Second*time.Duration(round)/time.Duration(rounds))
}

func warmStart(r *rig) {
	claimed := func(c change) bool { return c.isClaim && !c.gone }
	ready := func(c change) bool { return claimed(c) && c.ready }
	var ours, theirs, least legs
	var ourSteps steps
	rounds, inWorkflow := sized(30), startLeast(r)
	bareStart := func(l *legs, prefix string, round int, through func(func() error) error) {
		name := fmt.Sprint(prefix, round)
		r.awaitPool()
		stagger(round, rounds)
		l.measure(r, claimed, ready, func(ready func() change) error {
			return through(func() error {
				r.bare.claim(name, r.pool)
				return r.bare.echo(ready().sandbox)
			})
		})
		r.bare.release(name)
	}
	interleave(rounds, func(round int) {
		session := r.client.Session(fmt.Sprint("new-", round))
		r.awaitPool()
		stagger(round, rounds)
		ourSteps.add(r, session, ours.measure(r, claimed, ready, func(func() change) error { return echo(r.B, session) }))
		status, err := session.Status(r.Context())
		require.NoError(r, err)
		require.Equal(r, events.LaunchWarm, status.Launch)
		must(r.B, session, &events.SessionClose{})
	}, func(round int) {
		bareStart(&theirs, "bare-", round, func(start func() error) error { return start() })
		bareStart(&least, "least-", round, inWorkflow)
	})
	record(r.B, startRow("warm_start_ratio", "A new session's first result", 1.2, &ours, &theirs))
	record(r.B, ourSteps.row("warm_start_ms", &ours))
	record(r.B, startRow("warm_start_floor_ratio", "The baseline as a new workflow's only activity", 0, &least, &theirs))
}

func resume(r *rig) {
	sessions, pods := r.awake(1)
	bound := r.bare.expect(func(c change) bool { return c.isClaim && c.name == "bare" && c.ready })
	r.bare.claim("bare", r.pool)
	session, bareBox := sessions[0], bound().sandbox
	r.awaitPool()

	measure := func(l *legs, sandbox string, start func(ready func() change) error) moments {
		wanted := func(c change) bool { return !c.isClaim && c.name == sandbox && !c.suspend }
		return l.measure(r, wanted, func(c change) bool { return wanted(c) && c.ready }, start)
	}
	var ours, theirs legs
	var ourSteps steps
	rounds := sized(30)
	interleave(rounds, func(round int) {
		must(r.B, session, &events.SessionSuspend{})
		stagger(round, rounds)
		ourSteps.add(r, session, measure(&ours, pods[0], func(func() change) error { return echo(r.B, session) }))
	}, func(round int) {
		r.bare.suspend(bareBox)
		stagger(round, rounds)
		measure(&theirs, bareBox, func(ready func() change) error {
			r.bare.setMode(bareBox, sandboxapi.SandboxOperatingModeRunning)
			return r.bare.echo(ready().sandbox)
		})
	})
	record(r.B, startRow("resume_ratio", "A sleeping session's first result", 1.05, &ours, &theirs))
	record(r.B, ourSteps.row("resume_ms", &ours))
}
