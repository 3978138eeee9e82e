package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"strconv"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const maxLast = 1000

func (g *gateway) streamEvents(c *call) error {
	query := client.Query{Kind: events.Kind(c.query.Get("kind")), Follow: true}
	query.Source, query.ID = cmp.Or(c.query.Get("source"), eventSource), c.query.Get("id")
	if query.ID == "" && (c.query.Has("id") || c.query.Has("source")) || query.ID != "" && c.query.Has("last") {
		return problem.BadRequest("to read one piece of work, give its id, and no last")
	}
	if err := errors.Join(c.flag("follow", &query.Follow), c.number("last", &query.Last, maxLast)); err != nil {
		return err
	}
	switch query.Kind {
	case "", events.KindState, events.KindOutput, events.KindResult, events.KindAgent:
	default:
		return problem.BadRequest("kind must be state, output, result or agent, not %.40q", query.Kind)
	}
	after := cmp.Or(c.query.Get("after"), "0")
	if resumed := c.r.Header.Get("Last-Event-ID"); resumed != "" {
		// A browser asks for the same URL again, and wants all that it has missed.
		after, query.Last = resumed, 0
	}
	// Asked in any case, while there is still a status with which to say that ingest is down.
	end, err := c.session.LastSequence(c.within(backendTimeout))
	if err != nil {
		return err
	}
	opening := ""
	if after == "now" {
		query.After, opening = end, fmt.Sprintf("id: %d\n\n", end)
	} else if query.After, err = strconv.ParseUint(after, 10, 64); err != nil || query.After > end {
		return problem.BadRequest("after and Last-Event-ID must be the id of an event in this stream, or now, not %.40q", after)
	}
	g.endOnStopping(c)
	err = g.streamLive(c, opening, sendAll(c.session.Events(c.r.Context(), query)))
	if query.Follow {
		return endOfLive(c, err)
	}
	return err
}

func (g *gateway) streamStates(c *call) error {
	watch, err := c.client.WatchStates(c.within(backendTimeout))
	if err != nil {
		return err
	}
	defer watch.Close()
	only := events.Address{Tenant: c.grant.Tenant, Session: c.grant.Session}
	g.endOnStopping(c)
	return endOfLive(c, g.streamLive(c, "", sendAll(func(yield func(client.StoredEvent, error) bool) {
		for {
			e, err := watch.Next(c.r.Context())
			if (err != nil || only.Session == "" || e.Source() == only.Source()) && !yield(client.StoredEvent{Event: e}, err) {
				return
			}
		}
	})))
}

func sendAll(source iter.Seq2[client.StoredEvent, error]) func(*eventWriter) error {
	return func(out *eventWriter) error {
		for stored, err := range source {
			if err != nil {
				return err
			}
			line, err := events.Encode(stored.Event)
			if err != nil {
				return err
			}
			var id string
			if stored.Sequence != 0 {
				id = strconv.FormatUint(stored.Sequence, 10)
			}
			if err := out.send(id, line); err != nil {
				return err
			}
		}
		return nil
	}
}
