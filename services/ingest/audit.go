package ingest

import (
	"cmp"
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/vault"
	"github.com/lullwake/lullwake/pkg/events"
)

const defaultAuditPage = 100

func (a *answerer) audit(ctx context.Context, tenant string, body []byte) (page api.AuditPage, err error) {
	var request api.AuditRequest
	if err := cmp.Or(checkScope(tenant, ""), decode(body, &request)); err != nil {
		return page, badRequest(err)
	}
	if err := request.Check(); err != nil {
		return page, badRequest(err)
	}
	limit := min(cmp.Or(max(request.Limit, 0), defaultAuditPage), api.MaxAuditPage)
	entries, next, err := a.store.AuditPage(ctx, tenant, request.AuditFilter, limit)
	return api.AuditPage{Entries: append([]events.AuditEntry{}, entries...), Next: next}, err
}

// deleteFor deletes a snapshot for a request. The audit record has that first, so no crash hides it.
func (a *answerer) deleteFor(request *nats.Msg) func(context.Context, events.Address, string, bool) (vault.Entry, error) {
	return func(ctx context.Context, asker events.Address, ref string, confined bool) (vault.Entry, error) {
		actor, err := a.store.ActorOfRequest(ctx, request)
		if err != nil {
			return vault.Entry{}, err
		}
		found, err := a.catalog.Find(ctx, asker, ref, confined)
		if err != nil {
			return found, err
		}
		key := store.AuditKey(events.ActionSnapshotDelete, found.ID, found.CreatedAt, actor)
		entry := events.AuditEntry{
			Time: time.Now(), Session: found.Session, Action: events.ActionSnapshotDelete, Actor: actor, ID: found.ID, Text: found.Name,
			Outcome: events.OutcomeRunning,
		}
		if err := a.store.Audit(ctx, asker.Tenant, key, entry); err != nil {
			return found, err
		}
		if _, err := a.catalog.Delete(ctx, asker, found.ID, confined); err != nil && !vault.IsNotFound(err) {
			return found, err
		}
		entry.Outcome, entry.EndedAt = events.OutcomeOK, time.Now()
		return found, a.store.Audit(ctx, asker.Tenant, key, entry)
	}
}
