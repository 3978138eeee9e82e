package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/store/budget"
	"github.com/lullwake/lullwake/pkg/events"
)

// An audit entry stays for its retention, or a flood of requests would erase its sender's trail. So a
// record that fills takes room from its tenant's files, and then stops that tenant's new work.

// auditFill is a meter's figure for an audit stream. fresh is what this process has stored since the reading.
type auditFill struct{ held, fresh, limit int64 }

func (f auditFill) closed() bool {
	return f.limit > 0 && float64(f.held+f.fresh) >= budget.Closed*float64(f.limit)
}

// AuditFills returns the part of its cap that each tenant's audit stream holds. A cap doubles at half
// full for as long as it can, so one that stays fuller than that has all the room that it can get.
func (s *Store) AuditFills(ctx context.Context) (map[string]float64, error) {
	streams, err := s.tenantStreams(ctx)
	if err != nil {
		return nil, err
	}
	fills := map[string]float64{}
	for tenant, info := range streams.audits {
		if info.Config.MaxBytes > 0 {
			fills[tenant] = float64(info.State.Bytes) / float64(info.Config.MaxBytes)
		}
	}
	return fills, nil
}

// surveyAudits takes the figures, and makes room at once for a record that is outgrowing its cap.
func (m *Meter) surveyAudits(ctx context.Context, streams tenantStreams, tenants map[string]Tenant) {
	budgets, cramped := budgetsOf(StorageOf(streams.out), tenants), false
	for tenant, info := range streams.audits {
		share, loan := streams.auditRoom(tenant, budgets[tenant])
		cramped = cramped || loan > 0 && share+loan > info.Config.MaxBytes
	}
	if cramped {
		// The worker's own rounds of these report what fails.
		_ = errors.Join(m.store.FitObjects(ctx, tenants), m.store.FitAudit(ctx, tenants))
		if grown, err := m.store.tenantStreams(ctx); err == nil {
			streams = grown
		}
	}
	audits := map[string]auditFill{}
	for tenant, info := range streams.audits {
		audits[tenant] = auditFill{held: int64(info.State.Bytes), limit: info.Config.MaxBytes}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.audits = audits
}

func (m *Meter) wroteAudit(w written) {
	tenant, is := strings.CutPrefix(w.stream, AuditStream(""))
	if !is {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	fill := m.audits[tenant]
	fill.fresh += w.size
	if m.audits[tenant] = fill; fill.fresh > max(fill.limit, budget.MinCap)/16 {
		m.output.due.Raise()
	}
}

// auditShortage says why the tenant's audit record has room only for the work that has started, or is empty.
func (s *Store) auditShortage(tenant string) string {
	if s.meter == nil {
		return ""
	}
	s.meter.mu.Lock()
	defer s.meter.mu.Unlock()
	fill := s.meter.audits[tenant]
	if !fill.closed() {
		return ""
	}
	return fmt.Sprintf("the tenant has used its storage budget for the audit record, with %s of %s",
		budget.FormatSize(fill.held+fill.fresh), budget.FormatSize(fill.limit))
}

// LogUnaudited is for what has to be done even with [NoAuditRoom]. It leaves out the text, which a purge could not erase.
func LogUnaudited(ctx context.Context, cause error, entry events.AuditEntry) {
	entry.Text, entry.Actor = "", clipActor(entry.Actor)
	zerolog.Ctx(ctx).Error().Err(cause).Any("entry", entry).Msg("the audit record may lack this entry")
}
