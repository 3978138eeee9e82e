package store

import (
	"context"
	"sync"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

// A refusal costs its caller nothing, and the caller chooses much of its entry: a port, a name, an
// address. So each has an allowance of entries, or it could fill the audit record.
const (
	refusalPeriod                   = time.Hour
	sessionRefusals, tenantRefusals = 60, 600
)

// refusedCaller is a name within a session, or within its tenant. Tokens that it narrows get no more for that.
type refusedCaller struct{ tenant, session, name string }

// refusalCounts has the entries that this process has written in one period.
type refusalCounts struct {
	mu     sync.Mutex
	period time.Time
	keys   map[refusedCaller]map[string]bool
}

func (c refusedCaller) allowance() int {
	if c.session == "" {
		return tenantRefusals
	}
	return sessionRefusals
}

// count adds a key to those of each caller, unless one has had its allowance. It returns the first that has.
func (r *refusalCounts) count(at time.Time, key string, callers ...refusedCaller) (spent *refusedCaller) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if period := at.UTC().Truncate(refusalPeriod); r.keys == nil || period.After(r.period) {
		r.period, r.keys = period, map[refusedCaller]map[string]bool{}
	}
	for _, caller := range callers {
		if keys := r.keys[caller]; !keys[key] && len(keys) >= caller.allowance() {
			return &caller
		}
	}
	for _, caller := range callers {
		if r.keys[caller] == nil {
			r.keys[caller] = map[string]bool{}
		}
		r.keys[caller][key] = true
	}
	return nil
}

// AuditRefusal is [Store.AuditOnce] for a refusal, whatever its text. Beyond the caller's allowance, one
// entry stands for the rest of the hour's. within is the session that the caller is confined to, if any.
func (s *Store) AuditRefusal(ctx context.Context, tenant, within string, entry events.AuditEntry) error {
	like := entry
	like.Text = ""
	key := likenessKey(tenant, like)
	if s.refusals.count(entry.Time, key, refusedCaller{tenant, within, entry.Actor.Name}) != nil {
		return s.auditFlood(ctx, tenant, within, entry)
	}
	return s.auditOnce(ctx, tenant, key, entry)
}

// inVain reports whether an event was rejected, or was a cancel that stopped nothing.
func inVain(e events.AuditEntry) bool {
	return e.Outcome == events.OutcomeRejected ||
		e.Action == events.ActionOf(events.TypeCancel) && (e.Outcome == events.OutcomeFailed || e.Reason == events.ReasonAlreadyFinished)
}

// auditInVain counts such an event as a refusal. It does not say what its sender is confined to, so both
// allowances hold.
func (s *Store) auditInVain(ctx context.Context, tenant string, entry events.AuditEntry) error {
	if s.auditShortage(tenant) != "" {
		// Callers that keep trying would take the room as fast as it comes back.
		return s.auditFlood(ctx, tenant, "", entry)
	}
	key, name := AuditKey(entry), entry.Actor.Name
	if spent := s.refusals.count(entry.Time, key, refusedCaller{tenant, "", name}, refusedCaller{tenant, entry.Session, name}); spent != nil {
		return s.auditFlood(ctx, tenant, spent.session, entry)
	}
	return s.addToAudit(ctx, tenant, key, []events.AuditEntry{entry})
}

// auditFlood stores one entry for all of a caller's refusals in the period of this one.
func (s *Store) auditFlood(ctx context.Context, tenant, within string, entry events.AuditEntry) error {
	key := AuditKey(tenant, within, entry.Actor.Name, entry.Time.UTC().Truncate(refusalPeriod))
	return s.auditOnce(ctx, tenant, key, events.AuditEntry{
		Time: entry.Time, EndedAt: entry.EndedAt, Session: within, Actor: entry.Actor,
		Action: events.ActionRequest, Outcome: events.OutcomeRejected, Reason: events.AuditFlood,
	})
}
