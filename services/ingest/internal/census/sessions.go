package census

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/index"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

// session is what is kept of a record besides its terms. Its group is its state.
type session struct {
	revision uint64
	// changedAt is in milliseconds of Unix time.
	changedAt int64
	input     store.Progress
	open      bool
}

func (c *Census) noteSession(address events.Address, r *record.Record, failed bool) {
	row := index.Row[session]{
		Place: index.Place{Name: address.Session, At: r.OpenedAt.UnixNano()}, Group: string(r.Change.State),
		Value: session{revision: r.Revision, changedAt: r.ChangedAt.UnixMilli(), open: r.Open},
	}
	if r.Open {
		row.Value.input = store.ProgressOf(r.Input)
	}
	if failed {
		row.Group = cmp.Or(row.Group, unreadable)
	}
	if row.Group == "" {
		// It has never been opened.
		c.remove(address.Tenant, func(t *tenant) { t.forget(address.Session) })
		return
	}
	c.add(address.Tenant, func(t *tenant) {
		t.sessions.Put(row, append(api.Pairs(r.Labels), mark(r.Profile))...)
		if delete(t.metering, row.Name); r.Metering() {
			t.metering[row.Name] = true
		}
	})
}

// Sessions returns a page of a tenant's. The request must have been checked.
func (c *Census) Sessions(ctx context.Context, name string, request api.ListRequest) (page api.ListPage, err error) {
	var rows []index.Row[session]
	var more bool
	if err := c.look(ctx, name, func(t *tenant) { rows, more = take(t.sessions.Find(queryFor(request)), request.Limit) }); err != nil {
		return page, err
	}
	var next index.Place
	page.Sessions, next, err = paginate(ctx, rows, more, func(ctx context.Context, row index.Row[session]) (events.Status, bool, error) {
		r, err := c.record(ctx, name, row)
		status, exists := r.Status(events.Address{Tenant: name, Session: row.Name})
		// One that has just been opened again has another place.
		moved := request.ByTime() && r.OpenedAt.UnixNano() != row.At
		return status, exists && !moved && request.Matches(status), err
	})
	if next.Name != "" {
		page.Next = request.Place(next.Name, next.At)
	}
	return page, err
}

func queryFor(request api.ListRequest) index.Query {
	q := index.Query{
		Terms: api.Pairs(request.Labels), Prefix: request.Prefix, Search: strings.ToLower(request.Search),
		ByTime: request.ByTime(), Backwards: request.Order == api.NewestFirst,
	}
	q.After.Name, q.After.At, _ = request.Start()
	for _, state := range request.States {
		q.Groups = append(q.Groups, string(state))
	}
	if request.Profile != "" {
		q.Terms = append(q.Terms, mark(request.Profile))
	}
	if !request.OpenedAfter.IsZero() {
		q.Later = request.OpenedAfter.UnixNano()
	}
	return q
}

// record reads a row's, and drops the row if that is gone.
func (c *Census) record(ctx context.Context, name string, row index.Row[session]) (*record.Record, error) {
	r, err := c.store.Record(ctx, events.Address{Tenant: name, Session: row.Name})
	if err == nil && r.Revision == 0 {
		c.remove(name, func(t *tenant) {
			if t.sessions.Get(row.Name).revision == row.Value.revision {
				t.forget(row.Name)
			}
		})
	}
	return r, err
}

// sweep drops the sessions that the reaper has forgotten, which leaves nothing to follow.
func (c *Census) sweep(ctx context.Context, now time.Time) error {
	due, horizon := map[string][]index.Row[session]{}, now.Add(-record.Remembered).UnixMilli()
	c.mu.RLock()
	for name, t := range c.tenants {
		for row := range t.sessions.Find(index.Query{Groups: []string{string(events.StateClosed)}}) {
			if row.Value.changedAt < horizon {
				due[name] = append(due[name], row)
			}
		}
	}
	c.mu.RUnlock()
	for name, rows := range due {
		for _, row := range rows {
			if _, err := c.record(ctx, name, row); err != nil {
				return err
			}
		}
	}
	return nil
}

// Totals counts a tenant's sessions, and reads none.
func (c *Census) Totals(ctx context.Context, name string) (api.Totals, error) {
	totals := api.Totals{}
	return totals, c.look(ctx, name, func(t *tenant) {
		for state, count := range t.sessions.Counts() {
			if state != unreadable {
				totals[events.State(state)] = count
			}
		}
	})
}

// Open counts the open sessions of each tenant that has any, and says of each state how long one has been in it at most.
func (c *Census) Open(ctx context.Context) (counts map[string]api.Totals, oldest map[events.State]time.Duration, err error) {
	if err := c.follower.CatchUp(ctx); err != nil {
		return nil, nil, err
	}
	counts, oldest = map[string]api.Totals{}, map[events.State]time.Duration{}
	now := time.Now()
	c.mu.RLock()
	defer c.mu.RUnlock()
	for name, t := range c.tenants {
		totals := api.Totals{}
		for row := range t.sessions.Find(index.Query{}) {
			if state := events.State(row.Group); row.Value.open {
				totals[state]++
				oldest[state] = max(oldest[state], now.Sub(time.UnixMilli(row.Value.changedAt)))
			}
		}
		if len(totals) > 0 {
			counts[name] = totals
		}
	}
	return counts, oldest, nil
}

// Progress says how far an open session was with its input, when the census last caught up.
func (c *Census) Progress(address events.Address) (input store.Progress) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if t := c.tenants[address.Tenant]; t != nil {
		input = t.sessions.Get(address.Session).input
	}
	return input
}
