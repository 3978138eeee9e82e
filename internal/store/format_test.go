package store

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/testkit/fixture"
)

func TestStoredFormats(t *testing.T) {
	fixture.JSON[record.Record](t, formatVersion, "record", ".stops[0].force")
	fixture.JSON[record.Entry](t, formatVersion, "entry")
	fixture.JSON[shortened](t, formatVersion, "shortened")
	fixture.JSON[Ticket](t, formatVersion, "ticket")
	fixture.JSON[Identity](t, formatVersion, "epoch")
	fixture.JSON[Binding](t, formatVersion, "binding")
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
		"ticket":  {"$KV.LULLWAKE_QUOTA.t.awake.s", func() (value, error) { return s.Join(ctx, AwakeLine, address) }},
		"epoch":   {"$KV.LULLWAKE_IDENTITY.epoch.t.s", func() (value, error) { return s.Identity(ctx, address) }},
		"binding": {"$KV.LULLWAKE_IDENTITY.ip.c0000201", func() (value, error) { return s.Binding(ctx, netip.MustParseAddr("192.0.2.1")) }},
	} {
		put := func(data []byte) uint64 {
			revision, err := s.publish(ctx, &nats.Msg{Subject: stored.subject, Data: data})
			require.NoError(t, err)
			return revision
		}
		for version := 1; version <= formatVersion; version++ {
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
