package client

import (
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/pkg/events"
)

// Pinned returns a handle on the one life of the session whose status has openedAt. Its events never
// open the session, and are rejected with [ErrSessionClosed] once it has closed, even if it has been
// opened again, as its ports and terminals are. Its status is then [ErrNotFound], unless it is still that life's.
func (s *Session) Pinned(openedAt time.Time) *Session {
	pinned := *s
	pinned.openedAt = openedAt
	return &pinned
}

// PinnedTo returns what [Session.Pinned] was given, or zero.
func (s *Session) PinnedTo() time.Time { return s.openedAt }

func (s *Session) pin(e event.Event) event.Event {
	if !s.openedAt.IsZero() && e.Context != nil {
		e.Context = e.Context.Clone()
		e.SetExtension(events.AttrOpenedAt, s.openedAt.UTC().Format(time.RFC3339Nano))
	}
	return e
}
