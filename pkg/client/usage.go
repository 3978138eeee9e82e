package client

import (
	"context"
	"time"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
)

// usageWait allows for ingest reading every day of the period.
const usageWait = 30 * time.Second

// Usage adds up what the tenant's sessions have used, closed ones too, and wakes none.
func (c *Client) Usage(ctx context.Context, query events.UsageQuery) (events.Usage, error) {
	request := api.UsageRequest{UsageQuery: query}
	page, err := ask[api.UsagePage](ctx, c, api.UsageSubject(c.tenant), request, usageWait)
	whole := page.Usage
	for request.From, request.To = whole.From, whole.To; err == nil && page.More; whole.Rows = append(whole.Rows, page.Rows...) {
		request.After = &whole.Rows[len(whole.Rows)-1]
		page, err = ask[api.UsagePage](ctx, c, api.UsageSubject(c.tenant), request, usageWait)
	}
	if err != nil {
		return events.Usage{}, err
	}
	return whole, nil
}
