package lobby

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
)

const (
	// BaseSize is about what the buffers and stacks of a connection or a request take.
	BaseSize = 32 << 10
	// headerGrowth is how many times its own size a header of tiny fields takes once it is parsed.
	headerGrowth = 16
	// usualHeader has room for a TLS handshake too. What is beyond it counts double, for the garbage of a growing map.
	usualHeader = 4 << 10
	// maxHeader is the most that a server here takes. What comes after it is a body, for its reader to count.
	maxHeader = 128 << 10
)

// Listen makes each connection a guest for as long as [Admit] holds for none of its requests.
// An HTTP server also needs [ConnContext] and [ConnState].
func (l *Lobby) Listen(inner net.Listener) net.Listener { return listener{inner, l} }

type listener struct {
	net.Listener
	lobby *Lobby
}

func (l listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: accepted, lobby: l.lobby, from: Source(accepted.RemoteAddr().String())}
	c.hold(0)
	return c, nil
}

type conn struct {
	net.Conn
	lobby *Lobby
	from  string

	mu sync.Mutex
	// guest is nil while anything holds the connection out of the lobby.
	guest *Guest
	holds int
	// read counts the guest's bytes.
	read int
}

// hold changes the number of holds. If none is left, the connection waits again, as a newcomer.
func (c *conn) hold(change int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.guest != nil {
		c.guest.Leave()
	}
	c.guest, c.read = nil, 0
	if c.holds += change; c.holds == 0 {
		c.guest = c.lobby.Enter(c.from, func() { _ = c.Conn.Close() })
		c.guest.Grow(BaseSize)
	}
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	if counted := min(n, maxHeader-c.read); c.guest != nil && counted > 0 {
		c.read += counted
		c.guest.Grow((counted + min(counted, max(0, c.read-usualHeader))) * headerGrowth)
	}
	return n, err
}

func (c *conn) Close() error {
	c.hold(1)
	return c.Conn.Close()
}

func (c *conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// own finds the lobby's connection under TLS and the like.
func own(outer net.Conn) (*conn, bool) {
	if wrapper, ok := outer.(interface{ NetConn() net.Conn }); ok {
		return own(wrapper.NetConn())
	}
	c, ok := outer.(*conn)
	return c, ok
}

type connKey struct{}

// ConnContext is for [http.Server].
func ConnContext(ctx context.Context, outer net.Conn) context.Context {
	if c, ok := own(outer); ok {
		return context.WithValue(ctx, connKey{}, c)
	}
	return ctx
}

// ConnState is for [http.Server]. It stops counting what a connection's past requests took.
func ConnState(outer net.Conn, state http.ConnState) {
	if c, ok := own(outer); ok && state == http.StateIdle {
		c.hold(0)
	}
}

// Admit keeps the connection of a request out of the lobby until release is called once.
// The caller has other limits for those whom it knows.
func Admit(ctx context.Context) (release func()) {
	c, ok := ctx.Value(connKey{}).(*conn)
	if !ok {
		return func() {}
	}
	c.hold(1)
	return func() { c.hold(-1) }
}
