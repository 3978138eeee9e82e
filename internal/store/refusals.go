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

// allows counts a key among a caller's, unless it has had its allowance.
func (r *refusalCounts) allows(period time.Time, caller refusedCaller, key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.keys == nil || period.After(r.period) {
		r.period, r.keys = period, map[refusedCaller]map[string]bool{}
	}
	if r.keys[caller] == nil {
		r.keys[caller] = map[string]bool{}
	}
	keys, allowance := r.keys[caller], sessionRefusals
	if caller.session == "" {
		allowance = tenantRefusals
	}
	if len(keys) < allowance {
		keys[key] = true
	}
	return keys[key]
}

// AuditRefusal is [Store.AuditOnce] for a refusal, whatever its text. Beyond the caller's allowance, one
// entry stands for the rest of the hour's. within is the session that the caller is confined to, if any.
func (s *Store) AuditRefusal(ctx context.Context, tenant, within string, entry events.AuditEntry) error {
	like := entry
	like.Text = ""
	key, period := likenessKey(tenant, like), entry.Time.UTC().Truncate(refusalPeriod)
	if !s.refusals.allows(period, refusedCaller{tenant, within, entry.Actor.Name}, key) {
		return s.auditFlood(ctx, tenant, within, entry)
	}
	return s.auditOnce(ctx, tenant, key, entry)
}

// auditFlood stores one entry for all of a caller's refusals in the period of this one.
func (s *Store) auditFlood(ctx context.Context, tenant, within string, entry events.AuditEntry) error {
	key := AuditKey(tenant, within, entry.Actor.Name, entry.Time.UTC().Truncate(refusalPeriod))
	return s.auditOnce(ctx, tenant, key, events.AuditEntry{
		Time: entry.Time, EndedAt: entry.EndedAt, Session: within, Actor: entry.Actor,
		Action: events.ActionRequest, Outcome: events.OutcomeRejected, Reason: events.AuditFlood,
	})
}
