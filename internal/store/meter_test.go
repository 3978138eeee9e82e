package store

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

const quota = 2 << 20

var twoTenants = map[string]Tenant{"t": {Quota: quota}, "other": {Quota: quota}}

// metered returns a store with a meter that the test drives.
func metered(t *testing.T, retention time.Duration) (*Store, *Meter) {
	s, err := Setup(t.Context(), connect(t), Settings{Retention: retention, Storage: 1 << 30})
	require.NoError(t, err)
	require.NoError(t, s.FitObjects(t.Context(), twoTenants))
	m := s.Meter(func() map[string]Tenant { return twoTenants })
	survey(t, m)
	return s, m
}

func survey(t *testing.T, m *Meter) {
	_, err := m.survey(t.Context())
	require.NoError(t, err)
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for ctx := briefly(t); !done(); time.Sleep(10 * time.Millisecond) {
		require.NoError(t, ctx.Err(), what)
	}
}

// put publishes as another process would, unseen by the meter.
func put(t *testing.T, s *Store, subject string, size int) error {
	_, err := s.js.Publish(t.Context(), subject, make([]byte, size))
	return err
}

func TestATallyIsExactWhateverTheHeaders(t *testing.T) {
	s, _ := setUp(t)
	headers := []nats.Header{nil, {"Status": {"404"}}, {nats.MsgSize: {"1"}, "Padding": {strings.Repeat("x", 5000)}}}
	for i := range 1030 {
		_, err := s.publish(t.Context(), &nats.Msg{Subject: address.InSubject(), Header: headers[i%3], Data: make([]byte, i)})
		require.NoError(t, err)
	}
	info := allStreams(t, s)[events.InStream]
	require.NoError(t, put(t, s, "lullwake.in.later.s", 10))
	var counted tally
	require.NoError(t, s.extend(t.Context(), &counted, info))
	require.Equal(t, map[string]int64{"t": int64(info.State.Bytes)}, counted.bytes)
	info = allStreams(t, s)[events.InStream]
	require.NoError(t, s.extend(t.Context(), &counted, info))
	require.EqualValues(t, info.State.Bytes, counted.sum)
	require.Zero(t, info.State.Consumers)
}

func TestABudgetCountsEveryKindAndRecovers(t *testing.T) {
	s, m := metered(t, time.Hour)
	ctx := t.Context()
	for _, subject := range []string{address.OutSubject(events.KindOutput), address.InSubject(), ledger.subject("t.s.k"), "$O.LULLWAKE_OBJ_t.C.x"} {
		require.Empty(t, s.Shortage(ctx, "t", 0))
		require.NoError(t, put(t, s, subject, quota/4))
		survey(t, m)
		_, err := m.guard(ctx)
		require.NoError(t, err)
	}
	require.Contains(t, s.Shortage(ctx, "t", 0), "budget of 2.0 MiB, with 512.1 KiB of output, 512.0 KiB of files")
	require.Regexp(t, "raises quota.storage$", s.Shortage(ctx, "t", 0))
	require.Empty(t, s.Shortage(ctx, "t", quota/4), "work that takes its object away")
	require.Empty(t, s.Shortage(ctx, "other", 0))

	require.NoError(t, put(t, s, "lullwake.out.other.s.output", quota/4))
	out, err := s.stream(ctx, events.OutStream)
	require.NoError(t, err)
	require.NoError(t, out.Purge(ctx, jetstream.WithPurgeKeep(1)))
	eventually(t, "room", func() bool { survey(t, m); return s.Shortage(ctx, "t", 0) == "" })
}

func TestOutputOnItsWayCountsAgainstTheBudget(t *testing.T) {
	s, _ := metered(t, time.Hour)
	first := s.ExpectOutput("t", quota/2)
	require.False(t, s.Exhausted(t.Context(), "t"))
	defer s.ExpectOutput("t", quota/2)()
	require.True(t, s.Exhausted(t.Context(), "t"))
	require.False(t, s.Exhausted(t.Context(), "other"))
	first()
	require.False(t, s.Exhausted(t.Context(), "t"))
}

func TestRefusalsBeyondTheBudgetDisplaceOnlyEachOther(t *testing.T) {
	s, m := metered(t, time.Hour)
	ctx := t.Context()
	for range 4 {
		require.NoError(t, put(t, s, address.OutSubject(events.KindResult), quota/4))
	}
	survey(t, m)
	for _, tenant := range []string{"t", "stranger"} {
		m.storage = 1 << 20
		for i := range 100 {
			name := events.Address{Tenant: tenant, Session: fmt.Sprint(i)}
			_, err := s.publish(Expendable(ctx), &nats.Msg{Subject: name.OutSubject(events.KindResult), Data: make([]byte, 10<<10)})
			require.NoError(t, err)
			require.NoError(t, s.SaveEntry(Expendable(ctx), name, &record.Entry{Key: "k", Log: "log"}))
			require.NoError(t, s.SaveRecord(ctx, name, &record.Record{}))
		}
	}
	all := allStreams(t, s)
	require.EqualValues(t, 1, all[events.OutStream].State.FirstSeq)
	require.Less(t, all[events.OutStream].State.Bytes, uint64(quota+quota/2))
	for _, b := range []bucket{ledger, records} {
		require.Less(t, all[b.stream()].State.Msgs, uint64(100), b)
		require.Positive(t, all[b.stream()].State.Msgs, b)
	}
}

func TestALedgerDoesNotLockItsTenantOut(t *testing.T) {
	s, m := metered(t, time.Hour)
	ctx, done := t.Context(), &events.Result{Outcome: events.OutcomeOK, Message: strings.Repeat("x", 1500)}
	save := func(session, key string, entry record.Entry) {
		entry.Key, entry.Log, entry.SettledAt = key, "log", time.Now()
		require.NoError(t, s.SaveEntry(ctx, events.Address{Tenant: "t", Session: session}, &entry))
	}
	has := func(session, key string) *record.Entry {
		entry, err := s.Entry(ctx, events.Address{Tenant: "t", Session: session}, key)
		require.NoError(t, err)
		return entry
	}
	alarm := record.WorkKey("me", "alarm")
	require.NoError(t, s.SaveRecord(ctx, address, &record.Record{Incarnation: 1, Life: record.Life{Alarms: []events.Alarm{{Source: "me", ID: "alarm"}}}}))
	require.NoError(t, put(t, s, "lullwake.in.t.behind", 1))
	save("behind", "unread", record.Entry{Result: done})
	save("s", "running", record.Entry{})
	save("s", alarm, record.Entry{Result: done})
	save("s", "close", record.Entry{Type: events.TypeSessionClose, Result: done})
	save("s", "purge", record.Entry{Type: events.TypeSessionPurge, Result: done})
	save("s", "restore", record.Entry{Type: events.TypeSnapshotRestore, Result: done})
	save("s", "large", record.Entry{Result: &events.Result{Stdout: new(strings.Repeat("x", 16<<10))}})
	for i := 0; s.Shortage(ctx, "t", 0) == ""; i++ {
		save("s", fmt.Sprint(i), record.Entry{Result: done})
	}
	survey(t, m)
	require.True(t, has("s", "0").Exists(), "it is within the retention")

	_, err := Setup(ctx, s.conn, Settings{Retention: 2 * time.Second})
	require.NoError(t, err)
	eventually(t, "room", func() bool { survey(t, m); return s.Shortage(ctx, "t", 0) == "" && !has("s", "0").Exists() })
	require.True(t, has("behind", "unread").Exists())
	for _, key := range []string{"running", alarm, "close", "purge", "restore"} {
		require.True(t, has("s", key).Exists(), key)
	}
	require.Equal(t, bodyGone, has("s", "large").Result.Message)
}

func TestOnlyTheTenantThatFloodsALogIsRefused(t *testing.T) {
	for name, prefix := range map[string]string{events.InStream: "lullwake.in.", ControlStream: "lullwake.ctl."} {
		t.Run(name, func(t *testing.T) {
			s, m := metered(t, time.Hour)
			ctx, stop := context.WithCancel(t.Context())
			var running sync.WaitGroup
			defer running.Wait()
			defer stop()
			ready := make(chan struct{})
			running.Go(func() { _ = m.Run(ctx, sync.OnceFunc(func() { close(ready) })) })
			<-ready
			usual := configOf(t, s, name)

			for _, flooder := range []string{"t", "stranger"} {
				for session := 0; !Gated(configOf(t, s, name)); session++ {
					_ = put(t, s, fmt.Sprint(prefix, flooder, ".", session), 256<<10) // The last may be refused.
					require.Less(t, session, 10_000)
				}
				// Ingest may restart meanwhile.
				_, err := Setup(ctx, s.conn, DefaultSettings())
				require.NoError(t, err)
				if flooder == "t" {
					eventually(t, "a refusal", func() bool { return Refused(put(t, s, prefix+"t.new", 1)) })
					require.ErrorContains(t, put(t, s, prefix+"t.new", 1), "maximum bytes exceeded")
				} else {
					require.Error(t, put(t, s, prefix+"stranger.new", 1))
				}
				require.NoError(t, put(t, s, prefix+"other.s", 512<<10))

				stream, err := s.stream(ctx, name)
				require.NoError(t, err)
				require.NoError(t, stream.Purge(ctx))
				eventually(t, "the gate to open", func() bool { return !Gated(configOf(t, s, name)) })
				require.Equal(t, usual, configOf(t, s, name))
				require.NotContains(t, allStreams(t, s), FullStream)
				require.NoError(t, put(t, s, prefix+flooder+".new", 1))
			}
		})
	}
}

func TestObjectStoresFollowTheTenants(t *testing.T) {
	s, err := Setup(t.Context(), connectTo(t, "jetstream: {max_file_store: 104MB}"), Settings{Storage: 96 << 20})
	require.NoError(t, err)
	fit := func(tenants ...string) (caps []int64) {
		all := map[string]Tenant{}
		for _, name := range tenants {
			all[name] = Tenant{}
		}
		require.NoError(t, s.FitObjects(t.Context(), all))
		for _, name := range tenants {
			caps = append(caps, configOf(t, s, blob.Stream(name)).MaxBytes>>20)
		}
		return caps
	}
	require.Equal(t, []int64{32}, fit("a"))
	require.Equal(t, []int64{16, 16}, fit("a", "b"))
	require.Equal(t, []int64{32}, fit("c"))
	for range 24 {
		require.NoError(t, put(t, s, "$O.LULLWAKE_OBJ_c.C.x", 512<<10))
	}
	require.Equal(t, []int64{15, 4}, fit("c", "d", "e", "f", "g", "h", "i", "j")[:2], "c keeps what it has")
}

func TestOneTenantsDeadLettersDoNotDisplaceAnothers(t *testing.T) {
	s, m := metered(t, time.Hour)
	_, err := Setup(t.Context(), s.conn, Settings{Retention: KeepRetention, Storage: 256 << 20})
	require.NoError(t, err)
	require.NoError(t, put(t, s, "lullwake.dead.other.s", 1000))
	for _, subject := range []string{address.DeadSubject(), unaddressed} {
		for range 2 * configOf(t, s, events.DeadStream).MaxBytes / (900 << 10) {
			require.NoError(t, put(t, s, subject, 900<<10))
			require.NoError(t, m.thinDead(t.Context()))
		}
	}
	require.EqualValues(t, 1, allStreams(t, s)[events.DeadStream].State.FirstSeq)
}

func TestNewWorkIsRefusedBeforeRunningWorkIsCut(t *testing.T) {
	s, m := metered(t, time.Hour)
	for s.Shortage(t.Context(), "t", 0) == "" {
		require.NoError(t, put(t, s, address.OutSubject(events.KindOutput), quota/32))
		survey(t, m)
	}
	require.False(t, s.Exhausted(t.Context(), "t"))
	require.NoError(t, put(t, s, address.OutSubject(events.KindOutput), quota/8))
	survey(t, m)
	require.True(t, s.Exhausted(t.Context(), "t"))
}

func TestAFloodedLogThatIsDeletedIsMadeAgain(t *testing.T) {
	s, m := metered(t, time.Hour)
	ctx := t.Context()
	for range 4 {
		require.NoError(t, put(t, s, address.InSubject(), quota/4))
	}
	_, err := m.guard(ctx)
	require.NoError(t, err)
	require.Contains(t, allStreams(t, s), FullStream)

	require.NoError(t, s.deleteStream(ctx, events.InStream))
	_, err = Setup(ctx, s.conn, DefaultSettings())
	require.NoError(t, err)
	require.NoError(t, put(t, s, address.InSubject(), 1))
}
