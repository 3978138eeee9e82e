package client

import (
	"context"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/tunnel"
)

// Conn is a connection to a port in a sandbox. Reads give exactly what the server wrote, or part
// of that and then an error other than [io.EOF]. Traffic keeps the session awake; silence does not.
type Conn struct {
	net.Conn
	stream *tunnel.Stream
}

// Dial connects to a TCP port on the sandbox's loopback. It wakes a session that sleeps, but opens
// none, and does not queue behind work. The port has 5 seconds to start listening, or 30 after a
// wake. ctx bounds only the connecting.
func (s *Session) Dial(ctx context.Context, port int) (*Conn, error) {
	return s.dial(ctx, port, portWait)
}

// DialSoon is [Session.Dial] with a tenth of the time to start listening, for a caller that will try again.
func (s *Session) DialSoon(ctx context.Context, port int) (*Conn, error) {
	return s.dial(ctx, port, portWait/10)
}

func (s *Session) dial(ctx context.Context, port int, wait time.Duration) (*Conn, error) {
	stream, err := s.openTunnel(ctx, tunnel.Request{Port: port, Wait: wait}, "")
	if err != nil {
		return nil, err
	}
	return &Conn{Conn: addressed{stream, portAddr(s.address.String() + ":" + strconv.Itoa(port))}, stream: stream}, nil
}

// CloseWrite ends the sending side. Reading goes on.
func (c *Conn) CloseWrite() error { return c.stream.CloseWrite() }

// KeepAwake keeps the session awake through a silence, until release is called or the connection ends.
func (c *Conn) KeepAwake() (release func()) { return sync.OnceFunc(c.stream.Hold()) }

// addressed makes a stream a [net.Conn].
type addressed struct {
	*tunnel.Stream
	remote portAddr
}

func (a addressed) LocalAddr() net.Addr  { return portAddr("client") }
func (a addressed) RemoteAddr() net.Addr { return a.remote }

type portAddr string

func (a portAddr) Network() string { return "lullwake" }
func (a portAddr) String() string  { return string(a) }
