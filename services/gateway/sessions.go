package gateway

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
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
	// listTimeout is long because a filter that matches little reads every record.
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
	size := defaultPageSize
	filter, err := c.filter()
	if err := errors.Join(err, c.number("limit", &size, maxPageSize)); err != nil {
		return err
	}
	page := api.ListPage{Sessions: []events.Status{}}
	for status, err := range c.sessions(c.within(listTimeout), filter) {
		if err != nil {
			return err
		}
		if page.Sessions = append(page.Sessions, status); len(page.Sessions) == size {
			// Looking for one more could cost a whole further page, so the last page may be empty.
			page.Next = status.Session
			break
		}
	}
	return c.reply(http.StatusOK, page)
}

func (c *call) filter() (client.Filter, error) {
	filter := client.Filter{After: c.query.Get("after"), Labels: map[string]string{}}
	for _, state := range strings.FieldsFunc(strings.Join(c.query["state"], ","), func(r rune) bool { return r == ',' || r == ' ' }) {
		if !slices.Contains(events.States(), events.State(state)) {
			return filter, problem.BadRequest("unknown state %.40q; the states are %v", state, events.States())
		}
		filter.States = append(filter.States, events.State(state))
	}
	for _, label := range c.query["label"] {
		name, value, ok := strings.Cut(label, "=")
		if _, repeated := filter.Labels[name]; !ok || repeated {
			return filter, problem.BadRequest("each label must be name=value, with a name of its own, not %.200q", label)
		}
		filter.Labels[name] = value
	}
	return filter, nil
}

// sessions lists what the call's grant reaches.
func (c *call) sessions(ctx context.Context, filter client.Filter) iter.Seq2[events.Status, error] {
	if c.grant.Session == "" {
		return c.client.List(ctx, filter)
	}
	return func(yield func(events.Status, error) bool) {
		status, err := c.client.Session(c.grant.Session).Status(ctx)
		asked := api.ListRequest{After: filter.After, States: filter.States, Labels: filter.Labels}
		if err == nil && asked.Matches(status) || err != nil && !errors.Is(err, client.ErrNotFound) {
			yield(status, err)
		}
	}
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
