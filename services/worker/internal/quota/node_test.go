package quota

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/testkit/natstest"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestAFullNodeCostsOnlyTheTenantsOldestFewDozersThere(t *testing.T) {
	ctx := t.Context()
	conn := natstest.New(t)
	streams, err := store.Setup(ctx, conn, store.DefaultSettings())
	require.NoError(t, err)

	// Each is put later than the one before.
	clock := time.Now().Add(-time.Hour)
	put := func(address events.Address, node string, state events.State) error {
		rec, err := streams.Record(ctx, address)
		require.NoError(t, err)
		clock = clock.Add(time.Second)
		rec.Open, rec.Incarnation, rec.Node, rec.Change.State, rec.ChangedAt = true, 1, node, state, clock
		_, err = streams.Join(ctx, store.AwakeLine, address)
		require.NoError(t, err)
		return streams.SaveRecord(ctx, address, rec)
	}
	require.NoError(t, put(events.Address{Tenant: "other", Session: "theirs"}, "full", events.StateDozing))
	require.NoError(t, put(events.Address{Tenant: "acme", Session: "elsewhere"}, "roomy", events.StateDozing))
	require.NoError(t, put(events.Address{Tenant: "acme", Session: "awake"}, "full", events.StateIdle))
	for i := 9; i >= 0; i-- {
		require.NoError(t, put(events.Address{Tenant: "acme", Session: strconv.Itoa(i)}, "full", events.StateDozing))
	}

	var evicted string
	node := &Node{Name: "full", Tenant: "acme", Store: streams, Evict: func(_ context.Context, address events.Address, _ signals.Why) error {
		evicted += address.Session
		return put(address, "full", events.StateSuspended)
	}}
	for _, want := range []string{"9", "87", "6543", ""} {
		evicted = ""
		coming, err := node.MakeRoom(ctx)
		require.NoError(t, err)
		require.Equal(t, want, evicted)
		require.Equal(t, want != "", coming)
	}
}
