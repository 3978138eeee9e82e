package store

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/pkg/events"
)

// thinDead halves the dead letters of whoever has the most, once their stream is nearly full. NATS
// would otherwise drop the oldest, whoever's they are.
func (m *Meter) thinDead(ctx context.Context) error {
	if err := m.read(ctx, m.dead); err != nil {
		return err
	}
	m.mu.Lock()
	crowded, most := m.dead.limit > 0 && m.dead.all > m.dead.limit/4*3, ""
	for tenant, size := range m.dead.held {
		if size > m.dead.held[most] {
			most = tenant
		}
	}
	m.mu.Unlock()
	if !crowded || (events.Address{Tenant: most, Session: most}).Validate() != nil {
		return nil
	}
	filter := events.DeadPrefix + most + ".*"
	if events.DeadPrefix+most == unaddressed {
		filter = unaddressed
	}
	counts, err := m.store.counts(ctx, m.dead.stream, filter)
	if err != nil {
		return err
	}
	var letters uint64
	for _, count := range counts {
		letters += count
	}
	// The next reading must not go by what was there before.
	m.dead.tally = tally{}
	return m.store.purgeStream(ctx, m.dead.stream, jetstream.WithPurgeSubject(filter), jetstream.WithPurgeKeep(letters/2))
}
