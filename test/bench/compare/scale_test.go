//go:build linux && cluster

package compare

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	temporalclient "go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/worker"
	"github.com/lullwake/lullwake/test/bench/report"
	"github.com/lullwake/lullwake/test/harness"
)

// dormitory is a Lullwake on local sandboxes, whose sessions have each run a command and gone to sleep.
type dormitory struct {
	*testing.B
	*harness.Stack
	client   *client.Client
	sleepers int
}

func scale(b *testing.B) {
	large := newDormitory(b, sized(10_000))
	large.list()

	// Idle time is each process's own, so other things can be set up meanwhile.
	idle := large.watchIdleCPU()
	watch := large.mirror()
	small := newDormitory(b, max(1, large.sleepers/10))
	idle()
	watcher := watch()
	large.memory(watcher)
	watcher.Stop()

	large.bury(100 * large.sleepers)
	small.bury(100 * small.sleepers)
	var many, few report.Samples
	rounds := min(runs(100), small.sleepers)
	interleave(rounds, large.waker(&many), small.waker(&few))
	record(b, report.Row{
		Key: "scale_ratio", Title: fmt.Sprintf("A wake among %d, beside %d", large.sleepers, small.sleepers), Unit: "ms",
		Lullwake: many.Summary(), Baseline: few.Summary(), Target: atFullSize(report.Target{AtMost: 1.2}),
	})
}

func newDormitory(b *testing.B, sleepers int) *dormitory {
	d := &dormitory{B: b, Stack: harness.Start(b, harness.Local(), harness.Durable(), harness.WithGateway()), sleepers: sleepers}
	d.client = connect(b, d.Stack, "default")
	require.NoError(b, inParallel(sleepers, func(i int) error {
		ctx, cancel := patience(b)
		defer cancel()
		// Both are queued at once, so that one wake serves them.
		work, err := d.session(i).Start(ctx, command(line))
		if err != nil {
			return err
		}
		defer work.Close()
		_, err = do(b, d.session(i), &events.SessionSuspend{})
		return err
	}))
	return d
}

func inParallel(n int, each func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error { return each(i) })
	}
	return group.Wait()
}

func (d *dormitory) session(i int) *client.Session {
	return d.client.Session(fmt.Sprint("sleeper-", i))
}

func (d *dormitory) title() string { return fmt.Sprintf("The services with %d asleep", d.sleepers) }

func (d *dormitory) list() {
	var times report.Samples
	for range 5 {
		asleep, began := 0, time.Now()
		for status, err := range d.client.List(d.Context(), client.Filter{}) {
			require.NoError(d, err)
			if status.State == events.StateSuspended {
				asleep++
			}
		}
		times.Add(time.Since(began))
		require.Equal(d, d.sleepers, asleep)
	}
	record(d.B, report.Row{Key: "list_ms", Title: fmt.Sprintf("Listing %d sessions", d.sleepers), Unit: "ms", Lullwake: times.Summary()})
}

// watchIdleCPU covers a whole interval of the reaper, and so one of its passes.
func (d *dormitory) watchIdleCPU() (finish func()) {
	names := []string{"ingest", "worker", "watcher", "gateway", "nats", "temporal"}
	processes := []*harness.Process{d.Ingest, d.Worker, d.Watcher, d.Gateway, d.NATS, d.Temporal}
	began, before := time.Now(), make([]time.Duration, len(processes))
	for i, p := range processes {
		before[i] = harness.CPUTime(d, p.Pid())
	}
	return func() {
		time.Sleep(time.Duration(float64(worker.DefaultTuning().ReapInterval)**share) - time.Since(began))
		row, ours := report.Row{Key: "idle_cpu_percent", Title: d.title(), Unit: "% of a core"}, 0.0
		for i, p := range processes {
			percent := 100 * (harness.CPUTime(d, p.Pid()) - before[i]).Seconds() / time.Since(began).Seconds()
			row.Parts = append(row.Parts, report.Row{Key: names[i], Unit: row.Unit, Lullwake: one(percent)})
			if p != d.NATS && p != d.Temporal {
				ours += percent
			}
		}
		row.Lullwake = one(ours)
		record(d.B, row)
	}
}

// memory adds up the most that each service has had, so it counts the making of the sleepers too.
func (d *dormitory) memory(watcher *harness.Process) {
	row, sum := report.Row{Key: "services_rss_mib", Title: d.title(), Unit: "MiB", Target: atFullSize(report.Target{AtMost: 384})}, 0.0
	add := func(name string, mib float64) {
		sum, row.Parts = sum+mib, append(row.Parts, report.Row{Key: name, Unit: row.Unit, Lullwake: one(mib)})
	}
	add("ingest", harness.MemoryMiB(d, d.Ingest.Pid(), "VmHWM"))
	add("worker", harness.MemoryMiB(d, d.Worker.Pid(), "VmHWM"))
	add("watcher", harness.MemoryMiB(d, watcher.Pid(), "VmHWM"))
	add("gateway", harness.MemoryMiB(d, d.Gateway.Pid(), "VmHWM"))
	row.Lullwake = one(sum)
	record(d.B, row)
}

// bury puts messages behind the sleepers' own, as other sessions' backlogs would be. It acknowledges
// them in ingest's place and pauses the reaper, so that nobody works them off.
// NATS starts afresh, with nothing cached.
func (d *dormitory) bury(messages int) {
	const perSubject = 1000
	ctx := d.Context()
	schedule := d.TemporalClient.ScheduleClient().GetHandle(ctx, "lullwake-reaper/"+ring.DefaultTaskQueue)
	require.NoError(d, schedule.Pause(ctx, temporalclient.SchedulePauseOptions{}))
	await(d.B, "the reaper's pass to end", func() bool {
		described, err := schedule.Describe(ctx)
		return err == nil && len(described.Info.RunningWorkflows) == 0
	})
	js, err := jetstream.New(d.Conn, jetstream.WithPublishAsyncMaxPending(2*perSubject))
	require.NoError(d, err)
	var ingest jetstream.Consumer
	restartNATS := func(sync bool) {
		d.NATS.Stop()
		d.SyncNATS(sync)
		d.NATS.Start()
		await(d.B, "JetStream", func() bool {
			ingest, err = js.Consumer(ctx, events.InStream, "ingest")
			return err == nil
		})
	}
	d.Ingest.Stop()
	restartNATS(false)

	e, err := events.New("bench", "filler", command(fmt.Sprintf("echo %0150d", 0)))
	require.NoError(d, err)
	body, err := events.Encode(e)
	require.NoError(d, err)
	for i := range messages / perSubject {
		subject := events.Address{Tenant: "others", Session: fmt.Sprint("busy-", i)}.InSubject()
		for range perSubject {
			_, err := js.PublishAsync(subject, body)
			require.NoError(d, err)
		}
		batch, err := ingest.Fetch(perSubject)
		require.NoError(d, err)
		for msg := range batch.Messages() {
			require.NoError(d, msg.Ack())
		}
	}
	await(d.B, "every message to be acknowledged", func() bool {
		info, err := ingest.Info(ctx)
		return err == nil && info.NumPending == 0 && info.NumAckPending == 0
	})
	restartNATS(true)
	d.Ingest.Start()
	stream, err := js.Stream(ctx, events.InStream)
	require.NoError(d, err)
	require.GreaterOrEqual(d, int(stream.CachedInfo().State.Msgs), messages/perSubject*perSubject)
	// This is answered once the worker is back on NATS.
	must(d.B, d.client.Session("never-opened"), &events.SessionClose{})
}

// waker wakes another sleeper each round, and puts it back to sleep.
func (d *dormitory) waker(samples *report.Samples) func(round int) {
	order := rand.New(rand.NewPCG(1, 1)).Perm(d.sleepers)
	return func(round int) {
		session := d.session(order[round])
		time.Sleep(100 * time.Millisecond) // for the end of the last round's suspend
		samples.Add(timed(d.B, func() error { return echo(d.B, session) }))
		must(d.B, session, &events.SessionSuspend{})
	}
}
