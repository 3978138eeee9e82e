package reaper

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const recordStream, ledgerStream = "KV_LULLWAKE_SESSIONS", "KV_LULLWAKE_LEDGER"

func TestOnlyPositiveEvidenceDeletesASandbox(t *testing.T) {
	r := newRig(t)
	longAgo := func(rec *record.Record) {
		rec.OpenedAt, rec.ChangedAt = time.Now().Add(-2*time.Hour), time.Now().Add(-time.Hour)
	}
	r.write("closed", asleep, closed)
	r.write("reopened", asleep, closed, asleep)
	r.write("unfit", asleep, func(rec *record.Record) { rec.Unfit = true })
	r.write("closing", asleep, func(rec *record.Record) { rec.Change.State = events.StateClosing })
	r.write("refused")
	r.write("lagging", asleep, closed)
	r.write("moved", asleep, asleep, func(rec *record.Record) { rec.Namespace = "there" })
	r.write("restored-closed", asleep, closed, longAgo)
	// This one has just closed, on finding its own sandbox gone.
	r.write("restored-open", asleep, asleep, longAgo, closed)
	for _, name := range []string{"closed", "reopened", "unfit", "closing", "refused", "moved", "restored-closed", "restored-open", "unknown"} {
		r.sandboxes, r.running[named(name)] = append(r.sandboxes, refOf(name, 1)), true
	}
	outsideTheCatalog := refOf("moved", 1)
	outsideTheCatalog.Namespace = "there"
	r.sandboxes = append(r.sandboxes, refOf("reopened", 2), refOf("lagging", 2), outsideTheCatalog)

	want := []string{
		"delete sandbox 1 of t/closed in here",
		"leave sandbox 2 of t/lagging in here",
		"leave sandbox 1 of t/moved in here",
		"delete sandbox 1 of t/moved in there",
		"leave sandbox 1 of t/refused in here",
		"delete sandbox 1 of t/reopened in here",
		"leave sandbox 1 of t/restored-closed in here",
		"leave sandbox 1 of t/restored-open in here",
		"leave sandbox 1 of t/unknown in here",
	}
	require.Equal(t, want, r.pass(dry))
	require.Len(t, r.sandboxes, 12)
	require.Equal(t, want, r.pass())
	require.Len(t, r.sandboxes, 9)
	r.pass(unaccounted)
	require.ElementsMatch(t, []sandbox.Ref{refOf("unfit", 1), refOf("closing", 1), refOf("reopened", 2)}, r.sandboxes)
}

func TestASandboxIsJudgedByARecordReadAfterTheListing(t *testing.T) {
	r := newRig(t)
	// The sandbox of a is listed only when the record of b names its namespace, after a's was read.
	r.write("a", asleep, closed)
	r.write("b", asleep, closed, func(rec *record.Record) { rec.Namespace = "there" })
	r.afterList = func() {
		r.sandboxes = []sandbox.Ref{{Tenant: "t", Session: "a", Incarnation: 2, Namespace: "there"}}
		r.afterList = func() { r.write("a", asleep, func(rec *record.Record) { rec.Namespace = "there" }) }
	}
	require.Empty(t, r.pass(unaccounted))
	require.Len(t, r.sandboxes, 1)
}

func TestAFailedReadDecidesNothingAndStopsNothing(t *testing.T) {
	r := newRig(t)
	r.publish("$KV.LULLWAKE_SESSIONS.t.a", `{"version":99}`)
	r.write("b", asleep, closed, func(rec *record.Record) { rec.Namespace = "denied" })
	r.write("c", asleep)
	r.write("d", asleep, closed)
	r.sandboxes = []sandbox.Ref{refOf("a", 1), refOf("d", 1), refOf("*", 1)}
	r.broken["denied"], r.broken["listed"], r.broken["running"] = errors.New("forbidden"), errors.New("down"), errors.New("down")
	require.Equal(t, []string{
		"skip the list of workflows",
		"skip a sandbox in namespace here",
		"skip session t/a",
		"skip namespace denied",
		"skip session t/c",
		"skip sandbox 1 of t/a in here",
		"delete sandbox 1 of t/d in here",
	}, r.pass(weekLater, unaccounted))
	require.Equal(t, 4, r.count(recordStream))
	require.Empty(t, r.running)

	// Nor is a bucket that is missing taken for one that is empty.
	require.NoError(t, r.js.DeleteStream(t.Context(), recordStream))
	require.Contains(t, r.pass(unaccounted), "skip sandbox 1 of t/a in here")
	require.Contains(t, r.sandboxes, refOf("a", 1))
}

func TestWhoIsRoused(t *testing.T) {
	r := newRig(t)
	r.write("healthy", asleep)
	r.write("not-yet-listed", asleep)
	r.write("terminated", asleep)
	r.write("overdue", asleep, func(rec *record.Record) { rec.MaxLifetime = 1 })
	r.write("alarm", asleep, func(rec *record.Record) { rec.Alarms = []events.Alarm{{At: time.Now()}} })
	r.write("closed", asleep, closed)
	r.write("owing", asleep, closed, func(rec *record.Record) { rec.Owed = []record.Owed{{Key: "k"}} })
	r.publish(named("input").InSubject(), anEvent)
	r.publish(named("control").ControlSubject(), anEvent)
	_, err := r.store.Join(t.Context(), store.AwakeLine, named("ticket"))
	require.NoError(t, err)
	r.running[named("healthy")], r.running[named("not-yet-listed")] = true, true
	r.listed[named("healthy")], r.listed[named("overdue")], r.listed[named("alarm")] = true, true, true

	var want []string
	for name := range strings.FieldsSeq("alarm control input overdue owing terminated ticket") {
		want = append(want, "rouse session t/"+name)
	}
	require.Equal(t, want, r.pass())
	require.Equal(t, len(want)+1, r.lookups)
	require.Empty(t, r.pass())
}

func TestOnlyASleeperWhoseSandboxIsGoneIsNotified(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"gone", "listed", "newer-than-the-list", "unreadable"} {
		r.write(name, asleep, func(rec *record.Record) { rec.Workspace = "uid" })
		r.listed[named(name)] = true
	}
	r.write("unreadable", func(rec *record.Record) { rec.Namespace = "denied" })
	r.sandboxes, r.broken["denied"] = []sandbox.Ref{refOf("listed", 1)}, errors.New("forbidden")
	r.afterList = func() { r.sandboxes = append(r.sandboxes, refOf("newer-than-the-list", 1)) }
	require.Equal(t, []string{"notify session t/gone", "skip namespace denied"}, r.pass())
}

func TestOnlySettledMessagesAreTrimmed(t *testing.T) {
	r := newRig(t)
	r.write("a", asleep, r.settle("a"))
	r.publish(named("a").InSubject(), anEvent)
	r.write("b", asleep, r.settle("b"), func(rec *record.Record) { rec.Input.Log = "an earlier stream" })
	r.running[named("a")], r.running[named("b")] = true, true
	r.publish("lullwake.in.t", "garbage")
	r.publish("lullwake.in.t.*", "garbage")

	want := []string{`dead-letter the messages on "lullwake.in.t"`, `dead-letter the messages on "lullwake.in.t.*"`, "trim the input of t/a"}
	require.ElementsMatch(t, want, r.pass(dry))
	require.Equal(t, 5, r.count(events.InStream))
	require.ElementsMatch(t, want, r.pass())
	require.Equal(t, 2, r.count(events.InStream))
	require.Equal(t, 2, r.count(events.DeadStream))
	require.Empty(t, r.pass())
}

func TestForgettingWaitsForAllThatRemains(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"done", "sandbox", "ticket", "unread"} {
		r.write(name, asleep, closed, r.settle(name))
		r.running[named(name)] = true
	}
	r.remember("done", "after-the-close", time.Now())
	r.write("refused")
	r.remember("refused", "id", time.Now())
	r.sandboxes = []sandbox.Ref{refOf("sandbox", 2)}
	r.publish(named("unread").ControlSubject(), anEvent)
	_, err := r.store.Join(t.Context(), store.OpenLine, named("ticket"))
	require.NoError(t, err)

	require.Subset(t, r.pass(weekLater, dry), []string{"forget session t/done", "forget session t/refused"})
	r.pass(weekLater, func(c *Config) { c.Now = c.Now.Add(-time.Hour) })
	require.Equal(t, []int{5, 2}, []int{r.count(recordStream), r.count(ledgerStream)})
	r.pass(weekLater)
	left, err := r.store.Recorded(t.Context())
	require.NoError(t, err)
	require.ElementsMatch(t, []events.Address{{Tenant: "t", Session: "sandbox"}, {Tenant: "t", Session: "ticket"}, {Tenant: "t", Session: "unread"}}, left)
	require.Zero(t, r.count(ledgerStream))
}

func TestAReopeningThatRacesWithForgettingLosesNothing(t *testing.T) {
	r := newRig(t)
	reopen := func(name string) {
		r.write(name, asleep)
		r.remember(name, "new", time.Now())
	}
	r.remember("early", "old", time.Now())
	r.write("early", asleep, closed, r.settle("early"))
	r.onFinding = func() { r.onFinding = nil; reopen("early") }
	require.Equal(t, []string{"trim the input of t/early", "trim the ledger of t/early"}, r.pass(weekLater))

	// This one reopens between the decision and the deletion.
	r.remember("late", "old", time.Now())
	r.write("late", asleep, closed)
	end, err := r.store.LedgerEnd(t.Context())
	require.NoError(t, err)
	rec, err := r.store.Record(t.Context(), named("late"))
	require.NoError(t, err)
	reopen("late")
	require.NoError(t, r.store.ForgetEntries(t.Context(), named("late"), end))
	require.NoError(t, r.store.ForgetRecord(t.Context(), named("late"), rec))

	for _, name := range []string{"early", "late"} {
		entry, err := r.store.Entry(t.Context(), named(name), "new")
		require.NoError(t, err)
		assert.True(t, entry.Exists(), name)
	}
	require.Equal(t, []int{2, 2}, []int{r.count(recordStream), r.count(ledgerStream)})
}

func TestAnEntrySettledAfterTheCloseIsKeptWhateverTheClockOfNATS(t *testing.T) {
	r := newRig(t)
	r.remember("s", "old", time.Now())
	r.remember("s", "new", time.Now().Add(time.Hour))
	r.write("s", asleep, closed, asleep)
	r.pass(weekLater)
	require.Equal(t, 1, r.count(ledgerStream))
}

func TestObjectsAndAbandonedChunksOfARemovedTenantExpire(t *testing.T) {
	r := newRig(t)
	const objects = "OBJ_LULLWAKE_OBJ_removed"
	r.setUp(store.Settings{Replicas: 1, MaxQueued: 10})
	_, err := r.store.PutObject(t.Context(), "removed", "file", strings.NewReader("content"))
	require.NoError(t, err)
	r.publish("$O.LULLWAKE_OBJ_removed.C.abandoned", "chunk")
	require.Empty(t, r.pass())
	require.Equal(t, 3, r.count(objects))

	r.setUp(store.Settings{Replicas: 1, MaxQueued: 10, Retention: time.Second})
	require.Equal(t, []string{"expire the objects of tenant removed"}, r.pass())
	require.Eventually(t, func() bool { return r.count(objects) == 0 }, time.Minute, 50*time.Millisecond)
	require.Empty(t, r.pass())
}

// BenchmarkPass is a pass over 10,000 healthy sleepers.
func BenchmarkPass(b *testing.B) {
	r := newRig(b)
	for i := range 10_000 {
		name := fmt.Sprint("session-", i)
		r.write(name, asleep)
		r.sandboxes, r.listed[named(name)] = append(r.sandboxes, refOf(name, 1)), true
	}
	before := r.conn.Stats().OutMsgs
	for b.Loop() {
		require.Empty(b, r.pass())
	}
	require.Zero(b, r.lookups)
	b.ReportMetric(float64(r.conn.Stats().OutMsgs-before)/float64(b.N), "requests/op")
}

func TestARemovedTenantsSessionsAreForgotten(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"retired", "unreachable"} {
		r.write(name, asleep, closed, func(rec *record.Record) { rec.Namespace = name })
	}
	r.write("denied", asleep, closed)
	r.broken = map[string]error{"retired": sandbox.ErrRefused, "unreachable": errors.New("timeout"), namespace: sandbox.ErrRefused}
	require.Equal(t, []string{"skip namespace " + namespace, "forget session t/retired", "skip namespace unreachable"}, r.pass(weekLater))
}

func TestAPurgesIDIsRememberedFromThePurge(t *testing.T) {
	r := newRig(t)
	const later = 6 * 24 * time.Hour
	r.write("s", asleep, closed, func(rec *record.Record) {
		rec.Purges = []string{"purge"}
		rec.EndPurges(time.Now().Add(later), events.Result{Outcome: events.OutcomeOK})
		rec.PayFirst()
	})
	r.remember("s", "purge", time.Now().Add(later))
	require.Empty(t, r.pass(weekLater))
	require.Equal(t, []string{"forget session t/s"}, r.pass(weekLater, func(c *Config) { c.Now = c.Now.Add(later) }))
}
