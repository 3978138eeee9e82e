package vault

import (
	"context"
	"time"

	"github.com/lullwake/lullwake/internal/store/budget"
	"github.com/lullwake/lullwake/internal/vault/keep"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// reclaimTime is less than a runner waits for its store.
const reclaimTime = 30 * time.Second

// charge counts bytes before they are stored, so that writers side by side cannot overrun a budget.
func (w *writer) charge(ctx context.Context, size int64) error {
	tenant := w.draft.Tenant
	limit := w.options.Budget(tenant)
	for reclaimed := false; ; reclaimed = true {
		fits := false
		usage, err := w.editUsage(ctx, tenant, func(u *keep.Usage) bool {
			if fits = limit == 0 || u.Bytes()+size <= limit; fits {
				u.Charged += size
			}
			return fits
		})
		switch {
		case err != nil:
			return err
		case fits:
			w.charged += size
			return nil
		case reclaimed:
			return wire.Failf(events.ReasonQuota, "the tenant's snapshots, with its sleepers', take %s, and this one needs more than the rest of their budget of %s: "+
				"delete some, or raise quota.snapshots", budget.FormatSize(max(0, usage.Bytes()-w.charged)), budget.FormatSize(limit))
		}
		// A count must see this writer's packs, or it would forget that they were charged.
		w.uploads.Wait()
		w.reclaim(ctx, tenant)
	}
}

// reclaim is a collection for a tenant that is out of room, so that what it has deleted counts at once.
type reclaim struct {
	done chan struct{}
	// rested is when there may be another. It is set before done is closed.
	rested time.Time
}

func (v *Vault) reclaim(ctx context.Context, tenant string) {
	v.mu.Lock()
	r := v.reclaims[tenant]
	if r == nil || r.over() {
		r = &reclaim{done: make(chan struct{})}
		v.reclaims[tenant] = r
		go func() {
			defer close(r.done)
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reclaimTime)
			defer cancel()
			began := time.Now()
			// The reaper reports what goes wrong.
			v.Collect(ctx, Collection{Tenant: tenant, Now: began, Report: func(Finding) {}})
			// A tenant that stays full must not keep the worker collecting.
			r.rested = time.Now().Add(4 * (time.Since(began) - time.Second))
		}()
	}
	v.mu.Unlock()
	select {
	case <-r.done:
	case <-ctx.Done():
	}
}

func (r *reclaim) over() bool {
	select {
	case <-r.done:
		return time.Now().After(r.rested)
	default:
		return false
	}
}
