package store

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/internal/store/budget"
	"github.com/lullwake/lullwake/pkg/events"
)

// Gauges are read when enough has been stored, and otherwise at these intervals.
const (
	calmInterval  = 5 * time.Second
	tenseInterval = 500 * time.Millisecond
)

// Meter holds tenants to their budgets. Each worker has one, and takes its figures from the
// streams themselves, so there is no counter to share or to lose. Asking it costs no request.
type Meter struct {
	store   *Store
	tenants func() map[string]Tenant

	input, control, dead, output, ledger, records, usage *gauge

	mu      sync.Mutex
	storage int64
	budgets map[string]budget.Budget
	objects map[string]int64
	audits  map[string]auditFill
	// overdrafts has one for each tenant, and one under "" for all that are not in the profile file.
	overdrafts map[string]overdraft

	// These belong to the goroutine that surveys.
	relief  map[string]relief
	refused map[string]bool
}

// Meter has the store count what it writes. It must be called before the store is shared, and then run.
func (s *Store) Meter(tenants func() map[string]Tenant) *Meter {
	logs, answers := make(await.Flag, 1), make(await.Flag, 1)
	newGauge := func(stream, what string, due await.Flag) *gauge {
		return &gauge{stream: stream, what: what, log: due == logs, due: due, held: map[string]int64{}, fresh: map[string]int64{}}
	}
	s.meter = &Meter{
		store: s, tenants: tenants, overdrafts: map[string]overdraft{}, objects: map[string]int64{}, audits: map[string]auditFill{},
		relief: map[string]relief{}, refused: map[string]bool{},
		input: newGauge(events.InStream, "waiting input", logs), control: newGauge(ControlStream, "control events", logs),
		output: newGauge(events.OutStream, "output", answers), ledger: newGauge(ledger.stream(), "ids and results", answers),
		records: newGauge(records.stream(), "session records", answers), dead: newGauge(events.DeadStream, "dead letters", logs),
		usage: newGauge(used.stream(), "usage", answers),
	}
	return s.meter
}

// Run keeps the figures until ctx ends. It calls ready after the first reading, even one that failed.
func (m *Meter) Run(ctx context.Context, ready func()) error {
	for prefix, g := range map[string]*gauge{events.InPrefix: m.input, events.ControlPrefix: m.control} {
		stop, err := m.store.subscribe(storedPrefix+prefix+">", func(msg *nats.Msg) {
			m.note(g, tenantOf(strings.TrimPrefix(msg.Subject, storedPrefix)), m.store.storedSize(msg))
		})
		if err != nil {
			return err
		}
		defer stop()
	}
	// A long count of the output must not hold up the gate.
	var gate sync.WaitGroup
	defer gate.Wait()
	gate.Go(func() {
		repeat(ctx, "guard the input", m.input.due, func(ctx context.Context) (bool, error) {
			// Every dead letter has been input, so this is when they are due as well.
			tense, err := m.guard(ctx)
			return tense, errors.Join(err, m.thinDead(ctx))
		})
	})
	repeat(ctx, "measure the tenants' storage", m.output.due, func(ctx context.Context) (bool, error) {
		defer ready()
		tense, err := m.survey(ctx)
		return tense, errors.Join(err, m.thinUsage(ctx))
	})
	return nil
}

// Review has a change in the tenants take effect now.
func (m *Meter) Review() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.budgets = budgetsOf(m.storage, m.tenants())
	m.input.due.Raise()
	m.output.due.Raise()
}

func repeat(ctx context.Context, what string, due <-chan struct{}, round func(context.Context) (tense bool, err error)) {
	for failing := false; ; {
		tense, err := round(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot " + what + "; retrying")
		}
		interval, early := calmInterval, due
		if failing = err != nil; failing {
			early = nil
		}
		if tense || failing {
			interval = tenseInterval
		}
		select {
		case <-ctx.Done():
			return
		case <-early:
		case <-time.After(interval):
		}
	}
}

// share works the budgets out again, as the profile file and the storage may have changed.
func (m *Meter) share(storage int64) map[string]Tenant {
	m.mu.Lock()
	defer m.mu.Unlock()
	tenants := m.tenants()
	m.storage, m.budgets = storage, budgetsOf(storage, tenants)
	return tenants
}

func (m *Meter) survey(ctx context.Context) (tense bool, err error) {
	streams, err := m.store.tenantStreams(ctx)
	if err != nil {
		return false, err
	}
	tenants := m.share(StorageOf(streams.out))
	m.mu.Lock()
	clear(m.objects)
	for tenant, info := range streams.objects {
		m.objects[tenant] = int64(info.State.Bytes)
	}
	m.mu.Unlock()
	m.surveyAudits(ctx, streams, tenants)
	for _, g := range []*gauge{m.output, m.ledger, m.records} {
		err = errors.Join(err, m.read(ctx, g))
	}
	for tenant := range tenants {
		pressure, cause := m.pressure(tenant, 0)
		why := m.store.auditShortage(tenant)
		if pressure >= budget.Closed {
			why = cause()
		}
		if why != "" && !m.refused[tenant] {
			zerolog.Ctx(ctx).Warn().Str("tenant", tenant).Str("cause", why).Msg("a tenant's new work is refused")
		}
		if m.refused[tenant] = why != ""; pressure >= budget.Nearly {
			tense, err = true, errors.Join(err, m.relieve(ctx, tenant, streams.out.MaxAge))
		}
	}
	return tense, err
}

// pressure leaves out up to spared bytes of the tenant's objects.
func (m *Meter) pressure(tenant string, spared int64) (pressure float64, cause func() string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	objects := budget.Holding{What: "files", Bytes: max(0, m.objects[tenant]-spared)}
	return m.budgets[tenant].Pressure([]budget.Holding{
		m.output.holding(tenant), objects, m.ledger.holding(tenant), m.input.holding(tenant), m.records.holding(tenant),
	})
}

// Shortage says why the tenant may start no work and what ends that, or is empty. brought is the size
// of an object that the work is about to take away.
func (s *Store) Shortage(ctx context.Context, tenant string, brought int64) string {
	const remedy = "; there is room again as that expires, or once the operator raises "
	if why := s.auditShortage(tenant); why != "" {
		return why + remedy + "--storage"
	}
	if why := s.shortage(ctx, tenant, brought, budget.Closed); why != "" {
		return why + remedy + "quota.storage"
	}
	return ""
}

// Exhausted reports whether even the tenant's running work may store no more.
func (s *Store) Exhausted(ctx context.Context, tenant string) bool {
	return s.shortage(ctx, tenant, 0, budget.Spent) != ""
}

func (s *Store) shortage(ctx context.Context, tenant string, brought int64, level float64) string {
	m := s.meter
	if m == nil {
		return ""
	}
	pressure, cause := m.pressure(tenant, brought)
	if pressure < level {
		return ""
	}
	// Clients delete their objects as soon as they are done with them, and nothing announces that.
	if without, _ := m.pressure(tenant, math.MaxInt64); without < level {
		if info, err := s.info(ctx, blob.Stream(tenant)); err == nil {
			m.mu.Lock()
			m.objects[tenant] = int64(info.State.Bytes)
			m.mu.Unlock()
		}
		if pressure, cause = m.pressure(tenant, brought); pressure < level {
			return ""
		}
	}
	return cause()
}

// wrote counts a message that this process has stored.
func (m *Meter) wrote(ctx context.Context, w written) {
	m.wroteAudit(w)
	for _, g := range []*gauge{m.output, m.ledger, m.records, m.usage} {
		if g.stream == w.stream {
			m.note(g, tenantOf(w.subject), w.size)
			m.lend(ctx, w)
		}
	}
}
