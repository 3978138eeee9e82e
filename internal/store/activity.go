package store

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/pkg/events"
)

const touchPrefix = "lullwake.sys.touch."

// Touch restarts the idle period of a session that is awake, for activity that is not an event.
// It is not stored, so a caller repeats it for as long as the activity lasts.
func (s *Store) Touch(address events.Address) {
	_ = s.conn.Publish(touchPrefix+recordKey(address), nil) // as good as lost on the way
}

// OnTouch calls notify for each Touch of the session, until stop is called.
func (s *Store) OnTouch(address events.Address, notify func()) (stop func(), err error) {
	return s.subscribe(touchPrefix+recordKey(address), func(*nats.Msg) { notify() })
}

const tunnelsPrefix = "lullwake.sys.tunnels."

// ShowTunnels says that a session has a port or terminal open, even a silent one, until stop is called.
func (s *Store) ShowTunnels(address events.Address) (stop func(), err error) {
	return s.subscribe(tunnelsPrefix+recordKey(address), func(question *nats.Msg) { _ = question.Respond(nil) })
}

// MayHaveTunnels is false only if it is certain that no worker shows any for the session.
func (s *Store) MayHaveTunnels(ctx context.Context, address events.Address) bool {
	_, err := s.conn.RequestWithContext(ctx, tunnelsPrefix+recordKey(address), nil)
	return !errors.Is(err, nats.ErrNoResponders)
}
