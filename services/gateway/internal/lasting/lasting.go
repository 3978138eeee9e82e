// Package lasting keeps the links that are made to be shared. They are in NATS and read at every
// use, so a link that one replica has revoked is refused by all.
package lasting

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// MaxPerSession is how many lasting links a session may have at once.
const MaxPerSession = 100

// ErrEnded is the answer to whoever comes by a link that no longer holds.
var ErrEnded = problem.New(http.StatusUnauthorized, "unauthorized", "this link has been revoked, or its session has closed")

// Links is safe for concurrent use.
type Links struct {
	store *store.Store

	mu      sync.Mutex
	watches map[name]*watch
}

// New returns the links in a store.
func New(s *store.Store) *Links { return &Links{store: s, watches: map[name]*watch{}} }

// NewID returns the id for a new link. It is no secret.
func NewID() string { return "link-" + strings.ToLower(rand.Text()[:16]) }

// current returns those of an open session's links that hold. It fails with [client.ErrNotFound]
// or [client.ErrSessionClosed] for any other session.
func (l *Links) current(ctx context.Context, session events.Address) (*store.Links, error) {
	// In this order, links of another life than the record's are of an earlier one.
	links, err := l.store.Links(ctx, session)
	if err != nil {
		return nil, unavailable(err)
	}
	switch record, err := l.store.Record(ctx, session); {
	case err != nil:
		return nil, unavailable(err)
	case record.Incarnation == 0:
		return nil, fmt.Errorf("%w: %s", client.ErrNotFound, session.Session)
	case !record.Open, record.Closing():
		return nil, fmt.Errorf("%w: %s", client.ErrSessionClosed, session.Session)
	case !record.OpenedAt.Equal(links.OpenedAt):
		links.OpenedAt, links.Links = record.OpenedAt, nil
	}
	links.Links = slices.DeleteFunc(links.Links, func(link store.Link) bool {
		return !link.ExpiresAt.IsZero() && !time.Now().Before(link.ExpiresAt)
	})
	return links, nil
}

func unavailable(err error) error { return fmt.Errorf("%w: %w", client.ErrUnavailable, err) }

// change stores what edit makes of an open session's links, and starts again if another replica was first.
func (l *Links) change(ctx context.Context, session events.Address, edit func([]store.Link) ([]store.Link, error)) error {
	for {
		links, err := l.current(ctx, session)
		if err != nil {
			return err
		}
		if links.Links, err = edit(links.Links); err != nil {
			return err
		}
		if err := l.store.SaveLinks(ctx, session, links); err == nil {
			return nil
		} else if !errors.Is(err, store.ErrConflict) {
			return unavailable(err)
		}
	}
}

// Add gives an open session a link.
func (l *Links) Add(ctx context.Context, session events.Address, link store.Link) error {
	return l.change(ctx, session, func(links []store.Link) ([]store.Link, error) {
		if len(links) >= MaxPerSession {
			return nil, problem.New(http.StatusConflict, events.ReasonConflict, "the session has %d lasting links, which is the limit; revoke one", MaxPerSession)
		}
		return append(links, link), nil
	})
}

// List returns the links that hold, oldest first. A closed session has none.
func (l *Links) List(ctx context.Context, session events.Address) ([]store.Link, error) {
	links, err := l.current(ctx, session)
	if errors.Is(err, client.ErrSessionClosed) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return links.Links, nil
}

// Revoke ends a link, and returns it.
func (l *Links) Revoke(ctx context.Context, session events.Address, id string) (revoked store.Link, _ error) {
	missing := problem.New(http.StatusNotFound, events.ReasonNotFound, "the session has no lasting link %.40q", id)
	err := l.change(ctx, session, func(links []store.Link) ([]store.Link, error) {
		i := indexOf(links, id)
		if i < 0 {
			return nil, missing
		}
		revoked = links[i]
		return slices.Delete(links, i, i+1), nil
	})
	if errors.Is(err, client.ErrSessionClosed) {
		err = missing
	}
	return revoked, err
}

// Check returns when the link's session was opened, or fails with [ErrEnded].
func (l *Links) Check(ctx context.Context, session events.Address, id string) (openedAt time.Time, _ error) {
	switch links, err := l.current(ctx, session); {
	case errors.Is(err, client.ErrUnavailable):
		return openedAt, err
	case err != nil || indexOf(links.Links, id) < 0:
		return openedAt, ErrEnded
	default:
		return links.OpenedAt, nil
	}
}

func indexOf(links []store.Link, id string) int {
	return slices.IndexFunc(links, func(link store.Link) bool { return link.ID == id })
}
