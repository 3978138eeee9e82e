package ingest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/usage"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/testkit/natstest"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/ingest/internal/census"
)

// answering starts replicas that only answer requests.
func answering(t testing.TB, replicas int) (*store.Store, *client.Client, *nats.Conn) {
	conn := natstest.New(t)
	streams, err := store.Setup(t.Context(), conn, store.DefaultSettings())
	require.NoError(t, err)
	for range replicas {
		stop, err := answerRequests(t.Context(), conn, streams, census.New(streams))
		require.NoError(t, err)
		t.Cleanup(stop)
	}
	c, err := client.Connect(conn.ConnectedUrl(), "t")
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return streams, c, conn
}

func fileMinutes(t testing.TB, streams *store.Store, session string, from time.Time, minutes int) {
	var m usage.Meter
	m.Advance(events.StateIdle, from, from.Add(time.Duration(minutes)*time.Minute))
	m.CountCommand(from)
	require.NoError(t, streams.FileUsage(t.Context(), events.Address{Tenant: "t", Session: session}, m.Days(map[string]string{"team": "red"})))
}

func TestALongAnswerComesWholeFromAnyReplicas(t *testing.T) {
	t.Parallel()
	streams, c, _ := answering(t, 2)
	const sessions, minutes = 12, 900
	from := time.Now().Truncate(time.Hour).Add(-minutes * time.Minute)
	for i := range sessions {
		fileMinutes(t, streams, fmt.Sprint(strings.Repeat("s", 50), i), from, minutes)
	}
	used, err := c.Usage(t.Context(), events.UsageQuery{From: from, Step: events.Duration(time.Minute)})
	require.NoError(t, err)
	require.Len(t, used.Rows, sessions*minutes)
	for i, row := range used.Rows[1:] {
		require.Positive(t, row.Compare(used.Rows[i]))
	}
	assert.Equal(t, events.Amounts{AwakeSeconds: sessions * minutes * 60, Commands: sessions}, used.Total)
}

func TestUsageReadsTheRecordsOfTheAwakeAlone(t *testing.T) {
	t.Parallel()
	streams, c, conn := answering(t, 1)
	hourAgo := time.Now().Truncate(time.Second).Add(-time.Hour)
	save := func(session string, state events.State) {
		r := &record.Record{Open: true, Incarnation: 1, Change: events.StateChange{State: state}, ChangedAt: hourAgo}
		require.NoError(t, streams.SaveRecord(t.Context(), events.Address{Tenant: "t", Session: session}, r))
	}
	for i := range 50 {
		save(fmt.Sprint("asleep", i), events.StateSuspended)
	}
	save("awake", events.StateIdle)
	save("dozer", events.StateDozing)
	_, err := c.Totals(t.Context())
	require.NoError(t, err)

	before := conn.Stats().OutMsgs
	used, err := c.Usage(t.Context(), events.UsageQuery{From: hourAgo, To: hourAgo.Add(time.Minute)})
	require.NoError(t, err)
	assert.Equal(t, []events.UsageRow{
		{Session: "awake", Amounts: events.Amounts{AwakeSeconds: 60}}, {Session: "dozer", Amounts: events.Amounts{DozingSeconds: 60}},
	}, used.Rows)
	assert.Less(t, conn.Stats().OutMsgs-before, uint64(20))
}

// BenchmarkUsage adds up 50,000 sessions that each ran one command.
func BenchmarkUsage(b *testing.B) {
	const sessions = 50_000
	streams, c, conn := answering(b, 1)
	from := time.Now().AddDate(0, 0, -30)
	for i := range sessions {
		fileMinutes(b, streams, fmt.Sprintf("%026d", i), from.Add(time.Duration(i)*45*time.Second), 1)
	}
	js, err := conn.JetStream()
	require.NoError(b, err)
	info, err := js.StreamInfo("KV_LULLWAKE_USAGE")
	require.NoError(b, err)
	for b.Loop() {
		used, err := c.Usage(b.Context(), events.UsageQuery{From: from})
		require.NoError(b, err)
		require.Len(b, used.Rows, sessions)
	}
	b.ReportMetric(float64(info.State.Bytes)/float64(info.State.Msgs), "B/day")
}
