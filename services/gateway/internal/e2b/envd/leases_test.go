package envd

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/testkit/natstest"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestAWatchIsCancelledOnceItsLeaseIsNotRenewed(t *testing.T) {
	ctx, address := t.Context(), events.Address{Tenant: "default", Session: "s"}
	streams, err := store.Setup(ctx, natstest.New(t), store.DefaultSettings())
	require.NoError(t, err)
	table := streams.Leases()
	var seen map[string]uint64
	sweep := func() (cancelled []string) {
		seen, err = sweepLeases(ctx, table, seen, func(_ context.Context, at events.Address, source, id string) error {
			cancelled = append(cancelled, at.Tenant, at.Session, source, id)
			return nil
		})
		require.NoError(t, err)
		return cancelled
	}

	holdLease(ctx, table, address, "gateway", "ended")()
	defer holdLease(ctx, table, address, "gateway", "left")()
	var row store.Row
	require.Eventually(t, func() bool {
		row, err = table.Last(ctx, "*"+leasesTable+"*.left")
		return err == nil && row.Revision > 0
	}, renewEvery, 10*time.Millisecond)
	assert.Empty(t, sweep())
	_, err = table.Put(ctx, row)
	require.NoError(t, err)
	assert.Empty(t, sweep(), "it was renewed")
	assert.Equal(t, []string{"default", "s", "gateway", "left"}, sweep())
	assert.Empty(t, sweep())
	assert.Empty(t, seen)
}
