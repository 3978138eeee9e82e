package proxy

import (
	"io"
	"net"
	"net/http"

	"github.com/lullwake/lullwake/internal/allowlist"
	"github.com/lullwake/lullwake/internal/identity"
)

var routeTarget = allowlist.Target{Host: identity.RouteHost, Port: 80}

// routeTunnel is a tunnel to the routes' own host. Node asks for one even for plain HTTP, as do the
// clients of WebSockets. Each request in it is judged by the key that opened it.
type routeTunnel struct {
	net.Conn
	sent io.Reader
	key  string
}

// routeTunnelKey finds the tunnel in the context of a request that came through one.
type routeTunnelKey struct{}

func (t routeTunnel) Read(p []byte) (int, error) { return t.sent.Read(p) }
func (t routeTunnel) NetConn() net.Conn          { return t.Conn }

// openRouteTunnel gives the connection back to the server, as if it were new.
func (x *exchange) openRouteTunnel() *refusal {
	client, sent, refused := x.hijack()
	if refused != nil {
		return refused
	}
	x.handedBack = true
	_, _ = io.WriteString(client, established) // The server finds out if the client has gone.
	once := &onceListener{conn: routeTunnel{client, sent, x.key}}
	_ = x.r.Context().Value(http.ServerContextKey).(*http.Server).Serve(once) // It ends at its second Accept.
	if !once.taken {
		client.Close()
	}
	return nil
}

// onceListener has one connection to give.
type onceListener struct {
	conn  net.Conn
	taken bool
}

func (l *onceListener) Accept() (net.Conn, error) {
	if l.taken {
		return nil, net.ErrClosed
	}
	l.taken = true
	return l.conn, nil
}

func (l *onceListener) Close() error   { return nil }
func (l *onceListener) Addr() net.Addr { return l.conn.LocalAddr() }
