package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
)

// followWait is how long ingest may hold a request, and so a share of the delay if it dies meanwhile.
const followWait = 5 * time.Second

// Query picks a session's events. The zero value picks all that are stored.
type Query struct {
	// After is the Sequence of the last event that the caller has.
	After uint64
	// Last, if set, passes over all but this many of the stored events. It is at most 1,000.
	Last int
	// Kind, if set, is the only kind to return.
	Kind events.Kind
	// Source and ID, if set, name the only piece of work whose answers to return.
	Source, ID string
	// Follow goes on with new events until the context ends.
	Follow bool
}

// StoredEvent is an event that a session emitted, and its place in the output stream.
type StoredEvent struct {
	Sequence uint64
	Event    event.Event
}

// Status describes the session without waking it, or fails with [ErrNotFound].
func (s *Session) Status(ctx context.Context) (events.Status, error) {
	status, err := askAbout[events.Status](ctx, s, api.StatusSubject(s.address), nil)
	if err == nil && !s.openedAt.IsZero() && !s.openedAt.Equal(status.OpenedAt) {
		return events.Status{}, fmt.Errorf("%w: %s", ErrNotFound, s.address)
	}
	return status, err
}

// askAbout makes a request that needs the session to exist.
func askAbout[T any](ctx context.Context, s *Session, subject string, request any) (result T, err error) {
	if err := s.address.Validate(); err != nil {
		return result, err
	}
	result, err = ask[T](ctx, s.client, subject, request, 0)
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.CodeNotFound {
		err = fmt.Errorf("%w: %s", ErrNotFound, s.address)
	}
	return result, err
}

// Events yields the session's events, oldest first, without waking it. An error ends the sequence.
func (s *Session) Events(ctx context.Context, query Query) iter.Seq2[StoredEvent, error] {
	return func(yield func(StoredEvent, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		request := api.ReplayRequest{After: query.After, Last: query.Last, Kind: query.Kind}
		if query.ID != "" {
			request.Work = &api.Work{Source: query.Source, ID: query.ID}
		}
		for next := s.startReplay(ctx, request); next != nil; {
			reply := <-next
			if reply.err != nil {
				yield(StoredEvent{}, reply.err)
				return
			}
			request.After, request.Last, next = reply.page.Next, 0, nil
			if query.Follow {
				request.Wait = events.Duration(followWait)
			}
			if reply.page.More || query.Follow {
				next = s.startReplay(ctx, request)
			}
			for _, stored := range reply.page.Events {
				e, err := events.Decode(nil, stored.Event)
				if err != nil {
					yield(StoredEvent{}, fmt.Errorf("stored event %d: %w", stored.Sequence, err))
					return
				}
				if e, shown := s.scopes().Redact(e); shown && !yield(StoredEvent{Sequence: stored.Sequence, Event: e}, nil) {
					return
				}
			}
		}
	}
}

// LastSequence returns the [Query.After] that passes over all that is stored now.
func (s *Session) LastSequence(ctx context.Context) (uint64, error) {
	page, err := s.replay(ctx, api.ReplayRequest{FromNow: true})
	return page.Next, err
}

func (s *Session) replay(ctx context.Context, request api.ReplayRequest) (api.ReplayPage, error) {
	if err := s.address.Validate(); err != nil {
		return api.ReplayPage{}, err
	}
	return ask[api.ReplayPage](ctx, s.client, api.ReplaySubject(s.address), request, time.Duration(request.Wait))
}

type replayed struct {
	page api.ReplayPage
	err  error
}

// startReplay asks for a page, which comes while the caller does something else.
func (s *Session) startReplay(ctx context.Context, request api.ReplayRequest) <-chan replayed {
	reply := make(chan replayed, 1)
	go func() {
		page, err := s.replay(ctx, request)
		reply <- replayed{page, err}
	}()
	return reply
}

// ask makes a request that ingest may hold for wait before it answers.
func ask[T any](ctx context.Context, c *Client, subject string, request any, wait time.Duration) (result T, err error) {
	var body []byte
	if request != nil {
		if body, err = json.Marshal(request); err != nil {
			return result, err
		}
	}
	err = c.retry(ctx, subject, wait+attemptTimeout, func(ctx context.Context) error {
		m, err := c.message(ctx, subject, body)
		if err == nil {
			m, err = c.nc.RequestMsgWithContext(ctx, m)
		}
		if err != nil {
			return err
		}
		var reply api.Reply[T]
		switch err := api.Unmarshal(m.Data, &reply); {
		case err != nil:
			return fmt.Errorf("read the reply to %s: %w", subject, err)
		case reply.Error != nil:
			return reply.Error
		case reply.Result == nil:
			return fmt.Errorf("the reply to %s is empty", subject)
		}
		result = *reply.Result
		return nil
	})
	return result, err
}
