//go:build linux && !cluster

package load

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// TestOffenders has sessions misbehave side by side for as long as a flood lasts, while another works.
func TestOffenders(t *testing.T) {
	t.Parallel()
	flood, queue := size(1_000, 100_000), size(100, 10_000)
	stack := harness.Start(t,
		harness.WithConfig(fmt.Sprintf("profiles:\n  default: {maxOutput: %s}\n  brief: {startTimeout: 5s}\n", size("2Mi", "64Mi"))),
		harness.WithFlags(harness.Ingest, "--max-queued="+strconv.Itoa(queue), "--storage=2Gi"))
	bystander := stack.NewSession(t)
	flooder, printer, emitter := newHeavy(t, stack.Conn, "flooder"), newHeavy(t, stack.Conn, "printer"), newHeavy(t, stack.Conn, "emitter")
	checks := []func(){
		watchMemory(t, "ingest", stack.Ingest.Pid()), watchMemory(t, "the worker", stack.Worker.Pid()),
		watchMemory(t, "the printer's runner", printer.runnerPid()), watchMemory(t, "the emitter's runner", emitter.runnerPid()),
	}

	printing := printer.Exec("nice yes")
	emitter.Exec("while :; do GORACE=atexit_sleep_ms=0 nice lullwake-runner emit --timeout 1ms org.example.noise; done")
	fakes := startFakes(t, stack)
	began := time.Now()
	var flooding sync.WaitGroup
	flooding.Go(func() { flooder.flood(flood) })
	defer flooding.Wait()

	var waits []time.Duration
	for over := false; !over && !t.Failed(); time.Sleep(size(100*time.Millisecond, time.Second)) {
		over = flooder.tally().results >= flood
		asked := time.Now()
		require.Equal(t, "here\n", bystander.Run("echo here"))
		waits = append(waits, time.Since(asked).Round(time.Millisecond))
		require.Less(t, time.Since(began), size(5*time.Minute, time.Hour), "the flood is not getting through")
	}
	slices.Sort(waits)
	t.Logf("%d events were answered in %s; the bystander's %d commands took %s at the median and %s at most",
		flood, time.Since(began).Round(time.Second), len(waits), waits[len(waits)/2], waits[len(waits)-1])
	require.Equal(t, map[events.Outcome]int{events.OutcomeOK: flood}, flooder.outcomes(flood))
	flooder.requireRan(flood)
	emitter.await("agent events", func(now tally) bool { return now.emitted > 0 })
	printer.await("output", func(now tally) bool { return now.outputEvents > 0 })
	for _, check := range checks {
		check()
	}

	// The flooder is closed with its queue full.
	flooder.Exec("sleep 600")
	accepted := flooder.fill("late", queue)
	require.Greater(t, accepted, queue*3/4, "answered events still fill the queue")
	for _, h := range []*heavy{flooder, printer, emitter} {
		t.Logf("%s closed in %s, with %+v", h.Address, h.forceClose(), h.tally())
	}
	require.Equal(t, events.ReasonSessionClosed, flooder.result(fmt.Sprint("late", accepted-1)).Reason)
	flooder.outcomes(flood + accepted + 3)
	printed := printer.result(printing)
	require.Equal(t, events.OutcomeCancelled, printed.Outcome)
	require.LessOrEqual(t, printed.StdoutBytes, size[int64](2<<20, 64<<20))
	for _, f := range fakes {
		f.check()
	}
	bystander.Run("true")
}

func (h *heavy) runnerPid() int {
	pid, err := strconv.Atoi(strings.TrimSpace(*h.ok(h.Exec("echo $PPID")).Stdout))
	require.NoError(h.t, err)
	return pid
}

const queueFull = "maximum messages per subject exceeded"

// flood sends events as fast as the stream takes them.
func (h *heavy) flood(n int) {
	for i := 0; i < n && !h.t.Failed(); {
		err := h.offer(h.InSubject(), strconv.Itoa(i), numbered(i))
		if err == nil {
			i++
			continue
		}
		if !assert.ErrorContains(h.t, err, queueFull) {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// fill queues commands until the stream refuses one, and returns how many it took.
func (h *heavy) fill(prefix string, limit int) (accepted int) {
	for ; ; accepted++ {
		if err := h.offer(h.InSubject(), fmt.Sprint(prefix, accepted), exec("true")); err != nil {
			require.ErrorContains(h.t, err, queueFull)
			return accepted
		}
		require.Less(h.t, accepted, limit, "the queue has no cap")
	}
}
