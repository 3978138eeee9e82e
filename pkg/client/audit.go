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
		// Most callers want a few, and the rest want all.
		for rest, limit := filter, 0; ; limit = api.MaxAuditPage {
			entries, next, err := c.AuditPage(ctx, rest, limit)
			if err != nil {
				yield(events.AuditEntry{}, err)
				return
			}
			for _, entry := range entries {
				if !yield(entry, nil) {
					return
				}
			}
			if rest.After = next; next == "" {
				return
			}
		}
	}
}

// AuditPage looks through a bounded part of the record for up to limit entries, or with zero for a
// hundred. next is the After for the rest, and is empty only at the end, however few were found.
func (c *Client) AuditPage(ctx context.Context, filter events.AuditFilter, limit int) (entries []events.AuditEntry, next string, err error) {
	if err := filter.Check(); err != nil {
		return nil, "", err
	}
	page, err := ask[api.AuditPage](ctx, c, api.AuditSubject(c.tenant), api.AuditRequest{AuditFilter: filter, Limit: limit}, 0)
	return page.Entries, page.Next, err
}
