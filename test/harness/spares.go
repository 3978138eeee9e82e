package harness

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/spares"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// AwaitSpares waits until exactly n spares of a tenant's profile could be taken and none is on its
// way in or out, and returns them, oldest first.
func (s *Stack) AwaitSpares(t testing.TB, tenant, profile string, n int) (ready []sandbox.Status) {
	t.Helper()
	streams, err := store.Open(t.Context(), s.Conn)
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		stock, err := streams.Stock(t.Context(), spares.Key{Tenant: tenant, Profile: profile})
		require.NoError(c, err)
		ready = nil
		for _, spare := range stock.Spares {
			require.Contains(c, []spares.Stage{spares.Ready, spares.Taken}, spare.Stage, stock.Trouble)
			if spare.Stage == spares.Ready {
				ready = append(ready, spare.Sandbox)
			}
		}
		require.Len(c, ready, n, stock.Trouble)
	}, Patience, pollInterval)
	return ready
}
