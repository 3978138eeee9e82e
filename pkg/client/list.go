package client

import (
	"context"
	"iter"
	"time"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
)

// Order is that of a list of sessions.
type Order string

// The orders. The last two go by when sessions were opened.
const (
	ByName      Order = api.ByName
	OldestFirst Order = api.OldestFirst
	NewestFirst Order = api.NewestFirst
)

// Filter picks sessions. The zero value picks all, by name.
type Filter struct {
	// States, if any, are the states to list. Labels must all match.
	States []events.State
	Labels map[string]string
	// After starts the list behind a session's [Filter.Place], which in the order of names is its name.
	After   string
	Profile string
	// Prefix starts the name. Search is part of the name, the profile or a label's name=value, in any case.
	Prefix, Search string
	OpenedAfter    time.Time
	Order          Order
	// PageSize is how many sessions to fetch at a time. Set it if you mean to stop early.
	PageSize int
}

func (f Filter) request() api.ListRequest {
	return api.ListRequest{
		After: f.After, Limit: f.PageSize, Order: string(f.Order), States: f.States, Labels: f.Labels,
		Profile: f.Profile, Prefix: f.Prefix, Search: f.Search, OpenedAfter: f.OpenedAfter,
	}
}

// Check says what is wrong with a filter.
func (f Filter) Check() error { return f.request().Check() }

// Matches reports whether the filter would list a session.
func (f Filter) Matches(status events.Status) bool { return f.request().Matches(status) }

// Place returns the After that goes on behind a session, in the filter's order.
func (f Filter) Place(status events.Status) string {
	return f.request().Place(status.Session, status.OpenedAt.UnixNano())
}

// List yields the tenant's sessions, and wakes none. An error ends the sequence.
func (c *Client) List(ctx context.Context, filter Filter) iter.Seq2[events.Status, error] {
	return func(yield func(events.Status, error) bool) {
		for request := filter.request(); ; {
			page, err := ask[api.ListPage](ctx, c, api.ListSubject(c.tenant), request, 0)
			if err != nil {
				yield(events.Status{}, err)
				return
			}
			for _, status := range page.Sessions {
				if !yield(status, nil) {
					return
				}
			}
			if request.After = page.Next; page.Next == "" {
				return
			}
		}
	}
}

// Totals counts the tenant's sessions in each state that has any.
func (c *Client) Totals(ctx context.Context) (map[events.State]int, error) {
	return ask[api.Totals](ctx, c, api.TotalsSubject(c.tenant), nil, 0)
}
