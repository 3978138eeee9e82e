package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
	// listTimeout is long because an ingest that has just started first reads every record.
	listTimeout = 30 * time.Second
)

func (g *gateway) status(c *call) error {
	status, err := c.session.Status(c.within(backendTimeout))
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, status)
}

func (g *gateway) list(c *call) error {
	filter, err := c.filter()
	var withTotals bool
	if err := cmp.Or(err, c.flag("totals", &withTotals)); err != nil {
		return err
	}
	ctx := c.within(listTimeout)
	var page struct {
		api.ListPage
		Totals api.Totals `json:"totals,omitzero"`
	}
	page.Sessions = []events.Status{}
	for status, err := range c.sessions(ctx, filter) {
		if err != nil {
			return err
		}
		if page.Sessions = append(page.Sessions, status); len(page.Sessions) == filter.PageSize {
			// Looking for one more would cost a further page, so the last page may be empty.
			page.Next = filter.Place(status)
			break
		}
	}
	if withTotals {
		if page.Totals, err = c.totals(ctx); err != nil {
			return err
		}
	}
	return c.reply(http.StatusOK, page)
}

func (c *call) filter() (filter client.Filter, err error) {
	filter = client.Filter{
		After: c.query.Get("after"), Order: client.Order(c.query.Get("order")), PageSize: defaultPageSize,
		Profile: c.query.Get("profile"), Prefix: c.query.Get("prefix"), Search: c.query.Get("search"),
	}
	for _, state := range strings.FieldsFunc(strings.Join(c.query["state"], ","), func(r rune) bool { return r == ',' || r == ' ' }) {
		filter.States = append(filter.States, events.State(state))
	}
	if err := cmp.Or(c.labels(&filter.Labels), c.instant("openedAfter", &filter.OpenedAfter), c.number("limit", &filter.PageSize, maxPageSize)); err != nil {
		return filter, err
	}
	if err := filter.Check(); err != nil {
		return filter, problem.BadRequest("%v", err)
	}
	return filter, nil
}

// labels reads the parameters that are named label.
func (c *call) labels(into *map[string]string) error {
	*into = map[string]string{}
	for _, label := range c.query["label"] {
		name, value, ok := strings.Cut(label, "=")
		if _, repeated := (*into)[name]; !ok || repeated {
			return problem.BadRequest("each label must be name=value, with a name of its own, not %.200q", label)
		}
		(*into)[name] = value
	}
	return nil
}

// instant reads a parameter that is a time, or a date in UTC.
func (c *call) instant(name string, into *time.Time) error {
	if !c.query.Has(name) {
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		// The zero time would read as no time at all.
		if t, err := time.Parse(layout, c.query.Get(name)); err == nil && !t.IsZero() {
			*into = t
			return nil
		}
	}
	return problem.BadRequest("%s must be like 2030-01-02 or 2030-01-02T15:04:05Z, with any + as %%2B, not %.40q", name, c.query.Get(name))
}

// sessions lists what the call's grant reaches.
func (c *call) sessions(ctx context.Context, filter client.Filter) iter.Seq2[events.Status, error] {
	if c.grant.Session == "" {
		return c.client.List(ctx, filter)
	}
	return func(yield func(events.Status, error) bool) {
		status, err := c.sessionNamed(c.grant.Session).Status(ctx)
		if err == nil && filter.Matches(status) || err != nil && !errors.Is(err, client.ErrNotFound) {
			yield(status, err)
		}
	}
}

// totals counts what the call's grant reaches.
func (c *call) totals(ctx context.Context) (api.Totals, error) {
	if c.grant.Session == "" {
		return c.client.Totals(ctx)
	}
	totals := api.Totals{}
	for status, err := range c.sessions(ctx, client.Filter{}) {
		if err != nil {
			return nil, err
		}
		totals[status.State]++
	}
	return totals, nil
}

// mustExist fails with [client.ErrNotFound] only for a session that is proved never to have had
// an event. It is for requests that should not open a session.
func (g *gateway) mustExist(c *call) error {
	ctx := c.within(healthTimeout)
	if _, err := c.session.Status(ctx); !errors.Is(err, client.ErrNotFound) {
		return nil
	}
	// A first event may be waiting. It leaves the stream only after the session has its record.
	input, err := g.js.Stream(ctx, events.InStream)
	if err == nil {
		_, err = input.GetLastMsgForSubject(ctx, c.session.Address().InSubject())
	}
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		if _, err := c.session.Status(ctx); errors.Is(err, client.ErrNotFound) {
			return fmt.Errorf("%w: %s", client.ErrNotFound, c.session.Address().Session)
		}
	}
	return nil
}
