//go:build linux && !cluster

package load

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/natscluster"
)

// A cluster places streams, and refuses messages, by other code than a single server.
func TestBudgetsHoldOnANATSClusterWithTwoOfEachService(t *testing.T) {
	t.Parallel()
	cluster, err := natscluster.Start(t.Context(), natscluster.Config{Binary: harness.Binary(t, "nats-server"), Dir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	conn, err := nats.Connect(cluster.URL())
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	ctx, stop := context.WithTimeout(t.Context(), 2*harness.Patience)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()

	tenants := map[string]store.Tenant{"loud": {Quota: 4 << 20}, "quiet": {}}
	var stores [2]*store.Store
	var starting errgroup.Group
	for i := range stores {
		starting.Go(func() (err error) {
			settings := store.DefaultSettings()
			settings.Replicas = 3
			if stores[i], err = store.Setup(ctx, conn, settings); err != nil {
				return err
			}
			meter := stores[i].Meter(func() map[string]store.Tenant { return tenants })
			running.Go(func() { _ = meter.Run(ctx, func() {}) })
			return store.Await(ctx, "the object stores", func() error { return stores[i].FitObjects(ctx, tenants) })
		})
	}
	require.NoError(t, starting.Wait())

	js := jetstreamOf(t, conn)
	put := func(subject string) error {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		_, err := js.Publish(ctx, subject, make([]byte, 256<<10))
		return err
	}
	probe := harness.Probe(t, conn, events.Address{Tenant: "loud", Session: "s"})
	probe.Await("a refusal", func() bool { return strings.Contains(fmt.Sprint(put(probe.InSubject())), "maximum bytes exceeded") })
	require.NoError(t, put("lullwake.in.quiet.s"))
	in, err := js.Stream(ctx, events.InStream)
	require.NoError(t, err)
	require.NoError(t, in.Purge(ctx))
	probe.Await("room", func() bool { return put(probe.InSubject()) == nil })

	for range 16 {
		require.NoError(t, put("lullwake.out.loud.other.output"))
	}
	for _, s := range stores {
		probe.Await("the budget to be used", func() bool { return s.Shortage(ctx, "loud", 0) != "" })
		require.Empty(t, s.Shortage(ctx, "quiet", 0))
	}
}
