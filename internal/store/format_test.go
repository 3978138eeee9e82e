package store

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/spares"
	"github.com/lullwake/lullwake/internal/testkit/fixture"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestStoredFormats(t *testing.T) {
	fixture.JSON[record.Record](t, formatVersion, "record")
	fixture.JSONSince[spares.Stock](t, 2, formatVersion, "stock")
	fixture.JSON[record.Entry](t, firstFormat, "entry")
	fixture.JSON[storedDay](t, firstFormat, "day")
	fixture.JSON[shortened](t, firstFormat, "shortened")
	fixture.JSON[Links](t, firstFormat, "links")
	fixture.JSON[Ticket](t, firstFormat, "ticket")
	fixture.JSON[auditMessage](t, firstFormat, "audit")
	fixture.JSON[actorKey](t, firstFormat, "actors")
	fixture.JSON[Identity](t, firstFormat, "epoch")
	fixture.JSON[Binding](t, firstFormat, "binding")
}

func TestOlderFormatsAreReadAndNewerOnesRefused(t *testing.T) {
	s, _ := setUp(t)
	ctx := t.Context()
	// The subjects are spelled out because they are part of the format.
	for name, stored := range map[string]struct {
		subject string
		read    func() (value, error)
	}{
		"record":  {"$KV.LULLWAKE_SESSIONS.t.s", func() (value, error) { return s.Record(ctx, address) }},
		"entry":   {"$KV.LULLWAKE_LEDGER.t.s.36df9e6e303bebb5a7b825aa55bf123d", func() (value, error) { return s.Entry(ctx, address, record.WorkKey("source", "id")) }},
		"links":   {"$KV.LULLWAKE_SESSIONS.t.links.s", func() (value, error) { return s.Links(ctx, address) }},
		"stock":   {"$KV.LULLWAKE_QUOTA.spares/t/p", func() (value, error) { return s.Stock(ctx, spares.Key{Tenant: "t", Profile: "p"}) }},
		"ticket":  {"$KV.LULLWAKE_QUOTA.t.awake.s", func() (value, error) { return s.Join(ctx, AwakeLine, address) }},
		"epoch":   {"$KV.LULLWAKE_IDENTITY.epoch.t.s", func() (value, error) { return s.Identity(ctx, address) }},
		"binding": {"$KV.LULLWAKE_IDENTITY.ip.c0000201", func() (value, error) { return s.Binding(ctx, netip.MustParseAddr("192.0.2.1")) }},
	} {
		put := func(data []byte) uint64 {
			revision, err := s.publish(ctx, &nats.Msg{Subject: stored.subject, Data: data})
			require.NoError(t, err)
			return revision
		}
		versions := map[string][]int{"record": {1, 2}, "stock": {2}}[name]
		if versions == nil {
			versions = []int{firstFormat}
		}
		for _, version := range versions {
			revision := put(fixture.Read(t, version, name+".json"))
			got, err := stored.read()
			require.NoError(t, err, name)
			require.Equal(t, record.Stamp{Version: version, Revision: revision}, *got.Stamped(), name)
		}
		put(fmt.Appendf(nil, `{"fence":[],"cause":[],"epoch":[],"version":%d}`, formatVersion+1))
		_, err := stored.read()
		require.ErrorContains(t, err, fmt.Sprintf("has format %d, and this release reads up to %d: upgrade it", formatVersion+1, formatVersion), name)
	}
}

func TestARecordIsWrittenInTheOldestFormatThatHoldsIt(t *testing.T) {
	s, _ := setUp(t)
	r := &record.Record{Open: true}
	savedAs := func() int {
		require.NoError(t, s.SaveRecord(t.Context(), address, r))
		return r.Version
	}
	require.Equal(t, 1, savedAs())
	r.Change.State = events.StateDozing
	require.Equal(t, 2, savedAs())
	r.Change.State, r.Spare = events.StateSuspended, "X"
	require.Equal(t, 2, savedAs(), "without the spare's id, its workspace would seem lost")
	r.Open = false
	require.Equal(t, 1, savedAs())
	r.Owed = []record.Owed{{Others: []string{"key"}}}
	require.Equal(t, 2, savedAs(), "the others would never be answered")
}
