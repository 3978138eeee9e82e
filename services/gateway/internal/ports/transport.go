package ports

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// DialTimeout bounds the wake and the wait for the port.
	DialTimeout = 2 * time.Minute
	// answerTimeout bounds how long a request that gets no answer keeps its session awake.
	answerTimeout = time.Hour
	// A page may ask for more at once than a session has tunnels. The rest wait so long for one.
	tunnelWait, tunnelPause = 10 * time.Second, 250 * time.Millisecond
)

// targetKey finds the Target in a request's context.
type targetKey struct{}

// wantedKey finds a context that ends once the request needs no new connection. That of a dial does not.
type wantedKey struct{}

type actorKey struct{}

// WithActor keeps a request to its own actor's connections, each of which is in the audit record.
func WithActor(ctx context.Context, actor events.Actor) context.Context {
	actor.Claimed = ""
	return context.WithValue(ctx, actorKey{}, actor)
}

// poolKey is the host under which a target's connections are pooled. It is a hash because names
// are case-sensitive and hosts are not. A handle on one life of a session shares none with another.
func poolKey(ctx context.Context, target Target) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%v %s %d", ctx.Value(actorKey{}), target.Session.Address(), target.Session.PinnedTo().UnixMicro()))
	return fmt.Sprintf("%x.%x:%d", sum[:16], sum[16:], target.Port)
}

type transport struct{ pool *http.Transport }

// dialError marks a request that never reached its server.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

func dialSession(ctx context.Context, target Target) (net.Conn, error) {
	if target.page {
		return target.Session.DialSoon(ctx, target.Port)
	}
	return target.Session.Dial(ctx, target.Port)
}

func newTransport(dial func(context.Context, Target) (net.Conn, error)) *transport {
	return &transport{&http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, DialTimeout)
			defer cancel()
			target := ctx.Value(targetKey{}).(Target)
			conn, err := dial(ctx, target)
			for end := time.Now().Add(tunnelWait); errors.Is(err, client.ErrTooManyTunnels) && time.Now().Before(end); {
				// Meanwhile the pool gives the request any connection that comes free.
				time.Sleep(tunnelPause)
				if ctx.Value(wantedKey{}).(context.Context).Err() != nil {
					break
				}
				conn, err = dial(ctx, target)
			}
			if err != nil {
				return nil, dialError{err}
			}
			return &appConn{Conn: conn}, nil
		},
		ExpectContinueTimeout:  time.Second,
		DisableCompression:     true,
		MaxIdleConns:           256,
		MaxIdleConnsPerHost:    8,
		IdleConnTimeout:        30 * time.Second,
		ResponseHeaderTimeout:  answerTimeout,
		MaxResponseHeaderBytes: 256 << 10,
	}}
}

// RoundTrip tries a request that changes nothing twice, since it may have met a session on its way to sleep.
func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if trace := httptrace.ContextClientTrace(r.Context()); trace != nil {
		// ReverseProxy would pass on the headers of an interim response unscreened.
		trace.Got1xxResponse = nil
	}
	response, err := t.try(r)
	_, undialled := errors.AsType[dialError](err)
	safe := (r.Method == http.MethodGet || r.Method == http.MethodHead) && r.Body == nil
	if err != nil && safe && !undialled && r.Context().Err() == nil && !errors.Is(err, context.DeadlineExceeded) {
		return t.try(r)
	}
	return response, err
}

// try keeps the session awake until the answer begins.
func (t *transport) try(r *http.Request) (*http.Response, error) {
	release := func() {}
	defer func() { release() }()
	wanted, served := context.WithCancel(r.Context())
	defer served()
	return t.pool.RoundTrip(r.WithContext(httptrace.WithClientTrace(context.WithValue(r.Context(), wantedKey{}, wanted), &httptrace.ClientTrace{
		GotConn: func(got httptrace.GotConnInfo) {
			if conn, ok := got.Conn.(*appConn).Conn.(*client.Conn); ok {
				release()
				release = conn.KeepAwake()
			}
		},
	})))
}

// appConn reports no failed write while there may be an answer to read. An app can answer and
// close before it has the whole body, and the pool would go by whichever it heard of first.
type appConn struct {
	net.Conn
	readEnded atomic.Bool
}

func (c *appConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		c.readEnded.Store(true)
	}
	return n, err
}

func (c *appConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil && !c.readEnded.Load() {
		return len(p), nil
	}
	return n, err
}

func (c *appConn) CloseWrite() error {
	if conn, ok := c.Conn.(*client.Conn); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}
