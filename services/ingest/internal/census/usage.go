package census

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/session/usage"
	"github.com/lullwake/lullwake/pkg/events"
)

// Unfiled gives a sum the usage that a tenant's records hold, or one session's. It reads no sleeper's.
func (c *Census) Unfiled(ctx context.Context, name, only string, sum *usage.Sum) error {
	var sessions []string
	if only != "" {
		sessions = append(sessions, only)
	} else if err := c.look(ctx, name, func(t *tenant) { sessions = slices.Collect(maps.Keys(t.metering)) }); err != nil {
		return err
	}
	var mu sync.Mutex
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(readsAtOnce)
	for _, session := range sessions {
		reads.Go(func() error {
			// A state lasts at least until it is read, and may end just after.
			now := time.Now()
			r, err := c.store.Record(ctx, events.Address{Tenant: name, Session: session})
			mu.Lock()
			defer mu.Unlock()
			sum.Unfiled(session, r.Labels, r.Unfiled(now))
			return err
		})
	}
	return reads.Wait()
}
