package store

import (
	"context"
	"maps"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/store/budget"
)

// gauge follows what each tenant has in one shared stream.
type gauge struct {
	stream string
	// what names its content to users.
	what string
	// log is set for a stream that producers write to.
	log bool
	// due asks for a reading.
	due await.Flag

	// These are guarded by the meter's lock. fresh is what has been stored since the reading.
	held, fresh map[string]int64
	all, limit  int64
	// expected is what this process is storing now.
	expected map[string]int64

	// These belong to the goroutine that reads the gauge.
	tally     tally
	recountAt time.Time
}

// grain is how far a tenant's figure may be off.
func (g *gauge) grain(b budget.Budget) int64 { return max(b.PartOf(g.limit)/32, 16<<10) }

func (g *gauge) holding(tenant string) budget.Holding {
	h := budget.Holding{What: g.what, Bytes: g.held[tenant] + g.fresh[tenant] + g.expected[tenant], All: g.all + g.expected[tenant]}
	if !g.log {
		h.Limit = g.limit
	}
	return h
}

// note counts what has just been stored.
func (m *Meter) note(g *gauge, tenant string, size int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	b, known := m.budgets[tenant]
	if !known {
		tenant = ""
	}
	g.all += size
	if g.fresh[tenant] += size; g.fresh[tenant] > g.grain(b) {
		g.due.Raise()
	}
}

func (m *Meter) expect(g *gauge, tenant string, size int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if g.expected == nil {
		g.expected = map[string]int64{}
	}
	if g.expected[tenant] += size; g.expected[tenant] == 0 {
		delete(g.expected, tenant)
	}
}

// read brings a gauge up to date.
func (m *Meter) read(ctx context.Context, g *gauge) error {
	m.mu.Lock()
	covered, before := maps.Clone(g.fresh), g.all
	m.mu.Unlock()
	info, err := m.store.info(ctx, g.stream)
	if err != nil {
		return err
	}
	all := int64(info.State.Bytes)

	m.mu.Lock()
	g.limit = info.Config.MaxBytes - numberIn(info.Config.Metadata, extraKey)
	grains, matters := map[string]int64{}, false
	for tenant, b := range m.budgets {
		grains[tenant] = g.grain(b)
		matters = matters || all >= 4*grains[tenant]
	}
	held := maps.Clone(g.held)
	m.mu.Unlock()

	// A stream that holds little is not worth a consumer: what this process has seen will do.
	if matters {
		if err := m.count(ctx, g, info, grains); err != nil {
			return err
		}
		held = maps.Clone(g.tally.bytes)
	} else {
		for tenant, size := range covered {
			held[tenant] += size
		}
	}
	for tenant := range held {
		held[tenant] = min(held[tenant], all)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	g.held, g.all = held, all+g.all-before
	for tenant, size := range covered {
		g.fresh[tenant] -= size
	}
	return nil
}

// count extends the tally. It starts afresh if deletions may have put some tenant's figure off by
// more than its grain, but spends at most a fifth of the time on that.
func (m *Meter) count(ctx context.Context, g *gauge, info *jetstream.StreamInfo, grains map[string]int64) error {
	if err := m.store.extend(ctx, &g.tally, info); err != nil {
		return err
	}
	deleted, off := g.tally.sum-int64(info.State.Bytes), false
	for tenant, counted := range g.tally.bytes {
		off = off || min(deleted, counted) > grains[tenant] && (g.log || grains[tenant] > 0)
	}
	began := time.Now()
	if !off || began.Before(g.recountAt) {
		return nil
	}
	var afresh tally
	err := m.store.extend(ctx, &afresh, info)
	if err == nil {
		g.tally = afresh
	}
	g.recountAt = time.Now().Add(4 * time.Since(began))
	return err
}
