package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strconv"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	// keepAlive is how often a quiet stream gets a comment, for proxies and to find dead clients.
	keepAlive = 10 * time.Second
	maxLast   = 1000
)

func (g *gateway) streamEvents(c *call) error {
	query := client.Query{Kind: events.Kind(c.query.Get("kind")), Follow: true}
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
	err = c.stream(opening, c.session.Events(c.r.Context(), query))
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
	return endOfLive(c, c.stream("", func(yield func(client.StoredEvent, error) bool) {
		for {
			e, err := watch.Next(c.r.Context())
			if (err != nil || only.Session == "" || e.Source() == only.Source()) && !yield(client.StoredEvent{Event: e}, err) {
				return
			}
		}
	}))
}

// endOfLive ends a live stream cleanly. It has no whole to fall short of: the client connects again.
func endOfLive(c *call, cause error) error {
	if cause != nil && !errors.Is(cause, context.Canceled) {
		zerolog.Ctx(c.r.Context()).Info().Err(cause).Ctx(c.r.Context()).Func(c.describe).Msg("a stream has ended")
	}
	return nil
}

// stream sends events as server-sent events, until they or the call end.
func (c *call) stream(opening string, source iter.Seq2[client.StoredEvent, error]) error {
	c.w.Header().Set("Content-Type", "text/event-stream")
	c.w.Header().Set("X-Accel-Buffering", "no")
	if c.r.Method == http.MethodHead {
		return nil
	}
	messages := make(chan string)
	var failure error
	go func() {
		defer close(messages)
		failure = encodeEvents(c.r.Context(), source, messages)
	}()

	quiet := time.NewTicker(keepAlive)
	defer quiet.Stop()
	for message, open := ": open\n\n"+opening, true; open; {
		if _, err := io.WriteString(c.w, message); err != nil {
			return err
		}
		if err := http.NewResponseController(c.w).Flush(); err != nil {
			return err
		}
		select {
		case message, open = <-messages:
		case <-quiet.C:
			message = ":\n\n"
		}
	}
	return failure
}

func encodeEvents(ctx context.Context, source iter.Seq2[client.StoredEvent, error], messages chan<- string) error {
	for stored, err := range source {
		if err != nil {
			return err
		}
		line, err := events.Encode(stored.Event)
		if err != nil {
			return err
		}
		message := "data: " + string(line) + "\n\n"
		if stored.Sequence != 0 {
			message = fmt.Sprintf("id: %d\n%s", stored.Sequence, message)
		}
		select {
		case messages <- message:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
