package store

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/pkg/events"
)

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
