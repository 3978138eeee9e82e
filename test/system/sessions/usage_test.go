package sessions

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestUsageIsExactThoughTheWorkerIsKilledAndTheRecordForgotten(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, quickRecovery)
	p, began := newProbe(t, stack), time.Now()
	used := func() events.Usage {
		answer, err := p.client().Usage(t.Context(), events.UsageQuery{From: began, By: "label:life"})
		require.NoError(t, err)
		return answer
	}
	p.OK(p.Send(&events.SessionOpen{Labels: map[string]string{"life": "1"}}))
	awake := used().Total.AwakeSeconds
	p.Await("a session that is awake to go on counting", func() bool { return used().Total.AwakeSeconds > awake })

	// The record is saved long after such commands have their results, so the kill leaves it behind.
	const count = 12
	run := func(i int) { p.SendAs(fmt.Sprint(i), &events.Exec{Command: shell("true")}, nil) }
	for i := range count {
		if run(i); i == count/2 {
			p.OK(fmt.Sprint(i))
			stack.Worker.Kill()
		}
	}
	stack.Worker.Start()
	run(0)
	p.OK(p.Send(&events.SessionSuspend{Depth: events.DepthDoze}))
	p.Await("the doze to count", func() bool { return used().Total.DozingSeconds > 0 })
	p.OK(p.Send(&events.SessionClose{}))
	first := p.status()

	p.OK(p.Send(&events.SessionOpen{Labels: map[string]string{"life": "2"}}))
	run(1)
	run(count)
	p.OK(p.Send(&events.SessionClose{}))
	second := p.status()

	streams, err := store.Open(t.Context(), stack.Conn)
	require.NoError(t, err)
	p.Await("the record to be forgotten", func() bool {
		r, err := streams.Record(t.Context(), p.Address)
		require.NoError(t, err)
		require.NoError(t, streams.ForgetRecord(t.Context(), p.Address, r))
		return r.Revision == 0
	})
	rows := used().Rows
	require.Len(t, rows, 2)
	assert.Equal(t, []int64{count, 1}, []int64{rows[0].Commands, rows[1].Commands})
	for i, life := range []events.Status{first, second} {
		// Each end of a stretch is rounded to the millisecond.
		assert.InDelta(t, time.Duration(life.Awake).Seconds(), rows[i].AwakeSeconds, 0.003)
		assert.InDelta(t, time.Duration(life.Dozed).Seconds(), rows[i].DozingSeconds, 0.003)
	}
}
