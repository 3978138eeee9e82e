//go:build linux && cluster

package compare

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/bench/report"
)

// starts times first results on both sides.
type starts struct {
	*rig
	rounds       int
	ours, theirs timeline
}

func newStarts(r *rig) *starts {
	return &starts{rig: r, rounds: runs(30), ours: timeline{}, theirs: timeline{}}
}

// stagger spreads the rounds evenly over the second at which the kubelet looks at its containers.
// Where in it a start falls decides much of its time, so both sides get the same places.
func (s *starts) stagger(round int) {
	const settle = 300 * time.Millisecond
	time.Sleep(settle + time.Second*time.Duration(round)/time.Duration(s.rounds))
}

func (s *starts) timeOurs(round int, session *client.Session) events.Status {
	s.stagger(round)
	run := newMarks()
	run.end(timed(s.B, func() error { return s.echo(session) }))
	status := s.status(session)
	run.readCluster(s.bare, status.Sandbox)
	run.readWorkflow(s.rig, session)
	run.readEvents(s.rig, session)
	s.ours.add(run)
	return status
}

func (s *starts) timeTheirs(round int, start func() (sandbox string, err error)) {
	s.stagger(round)
	var sandbox string
	run := newMarks()
	run.end(timed(s.B, func() (err error) {
		sandbox, err = start()
		return err
	}))
	run.readCluster(s.bare, sandbox)
	s.theirs.add(run)
}

func (s *starts) report(key, title string, atMost float64) {
	s.record(report.Row{
		Key: key + "_ratio", Title: title, Unit: "ms",
		Lullwake: s.ours[resultMark].Summary(), Baseline: s.theirs[resultMark].Summary(), Target: report.Target{AtMost: atMost},
	})
	s.record(report.Row{
		Key: key + "_ms", Title: "How long after the send each step comes", Unit: "ms",
		Lullwake: s.ours[resultMark].Summary(), Parts: s.ours.beside(s.theirs),
	})
}

func warmStart(b *testing.B, in *installation) {
	s := newStarts(newRig(b, in, stock{pool: 2, spares: 2}, "")) // as the overlays have
	interleave(s.rounds, func(round int) {
		s.fromStock(func() { require.Equal(b, events.LaunchWarm, s.timeOurs(round, s.newSessions(1)[0]).Launch) })
		s.closeAll()
	}, func(round int) {
		s.fromStock(func() { s.timeTheirs(round, s.bare.start) })
		s.bare.release()
	})
	s.report("warm_start", "A new session's first result", 0.5)
}

func resume(b *testing.B, in *installation) {
	s := newStarts(newRig(b, in, stock{}, ""))
	s.wakes(&events.SessionSuspend{}, events.StateSuspended)
	s.report("resume", "A suspended session's first result", 1.25)
}

func dozeWake(b *testing.B, in *installation) {
	s := newStarts(newRig(b, in, stock{}, "dozeFor: 1h"))
	pid := *must(b, s.first, command("sleep inf >/dev/null 2>&1 & printf $!")).Stdout
	epoch := s.status(s.first).Epoch
	s.wakes(&events.SessionSuspend{Depth: events.DepthDoze}, events.StateDozing)
	require.Equal(b, epoch, s.status(s.first).Epoch)
	require.Contains(b, *must(b, s.first, command("grep State /proc/"+pid+"/status")).Stdout, "sleeping", "a process must outlast the dozes")
	s.report("doze_wake", "A dozing session's first result", 0.05)
}

func snapshotWake(b *testing.B, in *installation) {
	const files, size = 200, 10 << 20
	s := newStarts(newRig(b, in, stock{pool: 2, spares: 2}, "sleep: snapshot"))
	must(b, s.first, command(fmt.Sprintf("for i in $(seq %d); do head -c %d /dev/urandom > $i || exit; done", files, size/files+1)))
	digest := func() string { return *must(b, s.first, command("ls | wc -l; cat * | md5sum")).Stdout }
	before := digest()
	require.Equal(b, fmt.Sprint(files), strings.Fields(before)[0])
	s.besideResumes(func(round int) {
		must(b, s.first, &events.SessionSuspend{})
		require.Empty(b, s.status(s.first).Sandbox, "it has kept its sandbox")
		s.fromStock(func() { s.timeOurs(round, s.first) })
		s.awaitStock() // or the baseline's pod would start beside the refill
	})
	require.Equal(b, before, digest())
	s.report("snapshot_wake", "The first result after sleeping as a snapshot", 0.35)
}

// wakes times a session that was put to sleep, beside a Sandbox that was suspended.
func (s *starts) wakes(sleep *events.SessionSuspend, asleep events.State) {
	s.besideResumes(func(round int) {
		must(s.B, s.first, sleep)
		require.Equal(s, asleep, s.status(s.first).State)
		if asleep == events.StateDozing {
			time.Sleep(2 * time.Second) // until the pod has been shrunk
		}
		s.timeOurs(round, s.first)
	})
}

func (s *starts) besideResumes(ours func(round int)) {
	sandbox := s.bare.awake(1)[0]
	interleave(s.rounds, ours, func(round int) {
		require.NoError(s, s.bare.setMode(sandbox, sandboxapi.SandboxOperatingModeSuspended))
		s.timeTheirs(round, func() (string, error) {
			if err := s.bare.setMode(sandbox, sandboxapi.SandboxOperatingModeRunning); err != nil {
				return "", err
			}
			return sandbox, s.bare.echo(sandbox)
		})
	})
}
