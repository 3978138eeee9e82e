package store

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/store/budget"
	"github.com/lullwake/lullwake/pkg/events"
)

// written is a message that this process has stored.
type written struct {
	stream, subject string
	sequence        uint64
	size            int64
}

// overdraft is the latest of the answers that a tenant has had beyond its budget. Even a refusal
// takes room, and a producer can ask for them without end, so each displaces the oldest.
type overdraft struct {
	messages []written
	bytes    int64
}

type expendableKey struct{}

// Expendable marks what is written under a context as no record of work. If its tenant is at its
// budget, it is kept only until many more like it have followed.
func Expendable(ctx context.Context) context.Context {
	return context.WithValue(ctx, expendableKey{}, true)
}

func (m *Meter) lend(ctx context.Context, w written) {
	if ctx.Value(expendableKey{}) == nil {
		return
	}
	for _, old := range m.displaced(w) {
		if err := m.store.erase(ctx, old); err != nil {
			zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot delete an old refusal")
		}
	}
}

// displaced adds a message to its tenant's overdraft, and returns those that have to go for it.
func (m *Meter) displaced(w written) (old []written) {
	tenant := tenantOf(w.subject)
	pressure, _ := m.pressure(tenant, 0)
	m.mu.Lock()
	defer m.mu.Unlock()
	b, known := m.budgets[tenant]
	if !known {
		if _, added := m.tenants()[tenant]; added || m.storage == 0 {
			return nil
		}
		tenant, b = "", budget.Budget{Total: m.storage / 2, Weight: 1}
	}
	if known && pressure < budget.Closed {
		if pressure < budget.Nearly {
			delete(m.overdrafts, tenant)
		}
		return nil
	}
	o := m.overdrafts[tenant]
	o.messages, o.bytes = append(o.messages, w), o.bytes+w.size
	const least, most = 128 << 10, 32 << 20
	for limit := min(max(b.PartOf(m.output.limit)/32, least), most); o.bytes > limit && len(o.messages) > 1; {
		old = append(old, o.messages[0])
		o.messages, o.bytes = o.messages[1:], o.bytes-o.messages[0].size
	}
	m.overdrafts[tenant] = o
	return old
}

// erase deletes a message, and never a later value of the same key.
func (s *Store) erase(ctx context.Context, w written) error {
	if w.stream != events.OutStream {
		return s.purge(ctx, w.stream, w.subject, w.sequence)
	}
	stream, err := s.stream(ctx, events.OutStream)
	if err != nil {
		return err
	}
	return remove(ctx, stream, w.sequence)
}
