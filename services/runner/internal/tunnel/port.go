package tunnel

import (
	"context"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/lullwake/lullwake/internal/retry"
	"github.com/lullwake/lullwake/internal/tunnel"
)

const (
	dialTimeout  = 5 * time.Second
	maxDialPause = 100 * time.Millisecond
)

// loopbacks has both, because a server told to use localhost may take either.
var loopbacks = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

func (s *Server) servePort(stream *tunnel.Stream, port int, wait time.Duration) error {
	if err := s.host.AllowPort(port); err != nil {
		return tunnel.Errorf(tunnel.Denied, "%v", err)
	}
	release := stream.Hold()
	conn, err := dial(stream.Context(), port, wait)
	release()
	if err != nil {
		return err
	}
	stream.Accept()
	end := &socket{TCPConn: conn}
	end.ctx, end.end = context.WithCancel(context.Background())
	tunnel.Splice(stream, end)
	return nil
}

func dial(ctx context.Context, port int, wait time.Duration) (*net.TCPConn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	deadline := time.Now().Add(wait)
	for range retry.Tries(ctx, retry.Doubling(5*time.Millisecond, maxDialPause)) {
		for _, host := range loopbacks {
			if conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, netip.AddrPortFrom(host, uint16(port))); err == nil {
				return conn, nil
			}
		}
		if time.Now().After(deadline) {
			return nil, tunnel.Errorf(tunnel.NotListening, "port %d took no connection within %s", port, wait.Round(time.Millisecond))
		}
	}
	return nil, context.Cause(ctx)
}

// socket makes a TCP connection a [tunnel.End].
type socket struct {
	*net.TCPConn
	ctx      context.Context
	end      context.CancelFunc
	finished atomic.Bool
}

func (s *socket) Context() context.Context { return s.ctx }

func (s *socket) CloseWrite() error {
	s.finished.Store(true)
	return s.TCPConn.CloseWrite()
}

// Abort resets the connection, so that the server cannot take input that was cut off for whole.
func (s *socket) Abort(error) {
	if !s.finished.Load() {
		_ = s.SetLinger(0)
	}
	_ = s.Close()
	s.end()
}
