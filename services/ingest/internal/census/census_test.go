package census

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/testkit/natstest"
	"github.com/lullwake/lullwake/pkg/events"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

type rig struct {
	testing.TB
	*Census
	conn *nats.Conn
	js   jetstream.JetStream
}

func newRig(t testing.TB) rig {
	conn := natstest.New(t)
	streams, err := store.Setup(t.Context(), conn, store.DefaultSettings())
	require.NoError(t, err)
	js, err := jetstream.New(conn, jetstream.WithPublishAsyncMaxPending(1<<20))
	require.NoError(t, err)
	return rig{t, New(streams), conn, js}
}

func at(name string) events.Address { return events.Address{Tenant: "t", Session: name} }

func (r rig) edit(name string, change func(*record.Record)) *record.Record {
	rec, err := r.store.Record(r.Context(), at(name))
	require.NoError(r, err)
	change(rec)
	require.NoError(r, r.store.SaveRecord(r.Context(), at(name), rec))
	return rec
}

// put writes a value as it is, without waiting.
func (r rig) put(key, value string) {
	_, err := r.js.PublishAsync("$KV.LULLWAKE_SESSIONS."+key, []byte(value))
	require.NoError(r, err)
}

// fill stores sleepers as the first release did. The last hundred have failed, and are of the team rare.
func (r rig) fill(count int) {
	for i := range count {
		state, labels := "suspended", fmt.Sprintf(`{"team":"t%d","user":"u%d"}`, i%10, i)
		if i >= count-100 {
			state, labels = "failed", `{"team":"rare"}`
		}
		r.put(fmt.Sprintf("t.s%07d", i), fmt.Sprintf(`{"version":1,"open":true,"incarnation":1,"profile":"default","change":{"state":%q},"openedAt":%q,"labels":%s}`,
			state, epoch.Add(time.Duration(i)*time.Second).Format(time.RFC3339), labels))
		if i%1000 == 0 {
			<-r.js.PublishAsyncComplete()
		}
	}
	<-r.js.PublishAsyncComplete()
}

func (r rig) list(request api.ListRequest) (names []string) {
	require.NoError(r, request.Check())
	for {
		page, err := r.Sessions(r.Context(), "t", request)
		require.NoError(r, err)
		for _, status := range page.Sessions {
			names = append(names, status.Session)
		}
		if request.After = page.Next; page.Next == "" {
			return names
		}
	}
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func TestListsAreWhatReadingEveryRecordWouldGive(t *testing.T) {
	t.Parallel()
	r, random := newRig(t), rand.New(rand.NewPCG(1, 2))
	states := []events.State{events.StateIdle, events.StateSuspended, events.StateClosed}
	labels := func() map[string]string {
		return pick(random, nil, map[string]string{"a": "1"}, map[string]string{"a": "Two"}, map[string]string{"a": "1", "b": ""}, map[string]string{"b": ""})
	}
	truth, listed := map[string]events.Status{}, 0
	for range 300 {
		name := pick(random, "a", "ab", "B", "c-") + fmt.Sprint(random.IntN(12))
		rec := r.edit(name, func(rec *record.Record) {
			rec.Change.State, rec.Labels, rec.Profile = pick(random, states...), labels(), pick(random, "small", "big")
			rec.OpenedAt = epoch.Add(time.Duration(random.IntN(8)))
		})
		if truth[name], _ = rec.Status(at(name)); random.IntN(10) == 0 {
			require.NoError(t, r.store.ForgetRecord(t.Context(), at(name), rec))
			delete(truth, name)
		}
		request := api.ListRequest{
			Limit: pick(random, 0, 1, 5), Order: pick(random, "", api.OldestFirst, api.NewestFirst), States: states[:random.IntN(3)], Labels: labels(),
			Profile: pick(random, "", "", "big"), Prefix: pick(random, "", "", "a", "ab", "c"), Search: pick(random, "", "", "", "b1", "A=tW", "mal"),
			OpenedAfter: pick(random, time.Time{}, epoch.Add(3)),
		}
		var want []string
		for _, s := range slices.SortedFunc(maps.Values(truth), func(a, b events.Status) int {
			if !request.ByTime() {
				return cmp.Compare(a.Session, b.Session)
			}
			return cmp.Or(a.OpenedAt.Compare(b.OpenedAt), cmp.Compare(a.Session, b.Session))
		}) {
			if request.Matches(s) {
				want = append(want, s.Session)
			}
		}
		if request.Order == api.NewestFirst {
			slices.Reverse(want)
		}
		require.Equal(t, want, r.list(request), "%+v", request)
		listed += len(want)
	}
	assert.Greater(t, listed, 300)

	want := api.Totals{}
	for _, s := range truth {
		want[s.State]++
	}
	r.list(api.ListRequest{})
	for _, c := range []*Census{r.Census, New(r.store)} {
		totals, err := c.Totals(t.Context(), "t")
		require.NoError(t, err)
		assert.Equal(t, want, totals)
	}
}

var pageRequests = map[string]api.ListRequest{
	"all":    {},
	"state":  {States: []events.State{events.StateFailed, events.StateIdle}},
	"label":  {Labels: map[string]string{"team": "rare"}},
	"both":   {Labels: map[string]string{"team": "t3"}, States: []events.State{events.StateSuspended}, Profile: "default", Order: api.NewestFirst},
	"prefix": {Prefix: "s00008"},
	"search": {Search: "RARE"},
}

func TestAPageReadsOnlyItsOwnRecords(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.fill(1200)
	assert.Len(t, r.list(api.ListRequest{}), 1200)
	for name, request := range pageRequests {
		request.Limit = 20
		before := r.conn.Stats().OutMsgs
		page, err := r.Sessions(t.Context(), "t", request)
		require.NoError(t, err)
		assert.Len(t, page.Sessions, 20, name)
		assert.EqualValues(t, 20+1, r.conn.Stats().OutMsgs-before, "%s: a request for each, and one to catch up", name)
	}
}

func TestLargeSessionsMakeShortPages(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for i := range 7 {
		r.edit(fmt.Sprint(i), func(rec *record.Record) {
			rec.Change.State, rec.Labels = events.StateIdle, map[string]string{"a": strings.Repeat("x", api.MaxPageBytes/3)}
		})
	}
	page, err := r.Sessions(t.Context(), "t", api.ListRequest{})
	require.NoError(t, err)
	assert.Len(t, page.Sessions, 3)
	assert.Equal(t, strings.Split("0123456", ""), r.list(api.ListRequest{}))
}

func TestABucketThatIsMadeAgainIsReadAfresh(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.fill(2)
	require.Len(t, r.list(api.ListRequest{}), 2)
	require.NoError(t, r.js.DeleteStream(t.Context(), "KV_LULLWAKE_SESSIONS"))
	_, err := store.Setup(t.Context(), r.conn, store.DefaultSettings())
	require.NoError(t, err)
	for _, name := range []string{"a", "b", "c"} {
		r.edit(name, func(rec *record.Record) { rec.Change.State = events.StateIdle })
	}
	totals, err := r.Totals(t.Context(), "t")
	require.NoError(t, err)
	assert.Equal(t, api.Totals{events.StateIdle: 3}, totals)
}

func TestAForgottenSessionLeavesTheTotalsUnasked(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	closed := func(rec *record.Record) { rec.Change.State, rec.ChangedAt = events.StateClosed, epoch }
	r.edit("kept", closed)
	gone := r.edit("gone", closed)
	require.Len(t, r.list(api.ListRequest{}), 2)
	require.NoError(t, r.store.ForgetRecord(t.Context(), at("gone"), gone))
	require.NoError(t, r.sweep(t.Context(), epoch.Add(record.Remembered+time.Hour)))
	totals, err := r.Totals(t.Context(), "t")
	require.NoError(t, err)
	assert.Equal(t, api.Totals{events.StateClosed: 1}, totals)
}

func TestAListSaysThatARecordIsInANewerFormat(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.put("t.new", `{"version":99,"change":7}`)
	<-r.js.PublishAsyncComplete()
	_, err := r.Sessions(t.Context(), "t", api.ListRequest{})
	assert.ErrorIs(t, err, store.ErrNewerFormat)
}

func snapshotID(i int) string { return fmt.Sprintf("%s%032x", events.SnapshotPrefix, i) }

func (r rig) putSnapshot(i int, inner, outer string) {
	r.put("t.snapshots.id."+snapshotID(i), fmt.Sprintf(`{"format":1,"value":{"state":"committed",%s"snapshot":{%s"id":%q,"session":"s%d","labels":{"n":"%d"}}}}`,
		outer, inner, snapshotID(i), i%2, i%50))
}

func TestAPageOfSnapshotsReadsOnlyItsOwn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for i := range 300 {
		r.putSnapshot(i, "", "")
	}
	list := func(request api.SnapshotListRequest) (ids []string, next string) {
		<-r.js.PublishAsyncComplete()
		page, err := r.Snapshots(t.Context(), "t", request)
		require.NoError(t, err)
		for _, s := range page.Snapshots {
			ids = append(ids, s.ID)
		}
		return ids, page.Next
	}
	all, _ := list(api.SnapshotListRequest{Session: "s1"})
	assert.Len(t, all, 150)

	r.putSnapshot(7, "", `"deleted":true,`)
	r.putSnapshot(57, `"sleep":true,`, "")
	r.putSnapshot(107, `"expiresAt":"2001-01-01T00:00:00Z",`, "")
	request := api.SnapshotListRequest{Session: "s1", Labels: map[string]string{"n": "7"}, Limit: 2}
	first, next := list(request)
	assert.Equal(t, []string{snapshotID(157), snapshotID(207)}, first)

	request.After = next
	before := r.conn.Stats().OutMsgs
	rest, next := list(request)
	assert.Equal(t, []string{snapshotID(257)}, rest)
	assert.Empty(t, next)
	assert.EqualValues(t, 1+1, r.conn.Stats().OutMsgs-before)
}
