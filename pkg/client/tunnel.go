package client

import (
	"context"
	"errors"
	"net"

	"github.com/lullwake/lullwake/pkg/events"
)

// Address names the session.
func (s *Session) Address() events.Address { return s.address }

// Dial connects to a TCP port on the sandbox's loopback.
func (s *Session) Dial(ctx context.Context, port int) (net.Conn, error) {
	return nil, errors.ErrUnsupported
}
