package client

import (
	"context"
	"iter"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
)

// Audit yields entries of the tenant's audit record, and wakes no session. An error ends the sequence.
func (c *Client) Audit(ctx context.Context, filter events.AuditFilter) iter.Seq2[events.AuditEntry, error] {
	return func(yield func(events.AuditEntry, error) bool) {
		if err := filter.Check(); err != nil {
			yield(events.AuditEntry{}, err)
			return
		}
		// Most callers want a few, and the rest want all.
		for request := (api.AuditRequest{AuditFilter: filter}); ; request.Limit = api.MaxAuditPage {
			page, err := ask[api.AuditPage](ctx, c, api.AuditSubject(c.tenant), request, 0)
			if err != nil {
				yield(events.AuditEntry{}, err)
				return
			}
			for _, entry := range page.Entries {
				if !yield(entry, nil) {
					return
				}
			}
			if request.After = page.Next; page.Next == "" {
				return
			}
		}
	}
}
