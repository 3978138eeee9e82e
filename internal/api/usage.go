package api

import "github.com/lullwake/lullwake/pkg/events"

// OpUsage is the operation that adds up usage.
const OpUsage = "usage"

// UsageSubject takes a UsageRequest and answers with a Reply of UsagePage.
func UsageSubject(tenant string) string { return Prefix + tenant + "." + OpUsage }

// UsageRequest asks for a page of usage.
type UsageRequest struct {
	events.UsageQuery
	// After is the last row of the page before, whose From and To the request must then have.
	After *events.UsageRow `json:"after,omitempty"`
}

// UsagePage has some of the rows, and the total of all.
type UsagePage struct {
	events.Usage `json:"usage"`
	More         bool `json:"more,omitempty"`
}
