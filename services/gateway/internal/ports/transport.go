package ports

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"time"

	"github.com/lullwake/lullwake/pkg/client"
)

const (
	// dialTimeout bounds the wake and the wait for the port.
	dialTimeout = 2 * time.Minute
	// answerTimeout bounds how long a request that gets no answer keeps its session awake.
	answerTimeout = time.Hour
)

// targetKey finds the Target in a request's context.
type targetKey struct{}

// poolKey is the host under which a target's connections are pooled. It is a hash because names
// are case-sensitive and hosts are not.
func poolKey(target Target) string {
	sum := sha256.Sum256([]byte(target.Session.Address().String()))
	return fmt.Sprintf("%x.%x:%d", sum[:16], sum[16:], target.Port)
}

type transport struct{ pool *http.Transport }

// dialError marks a request that never reached its server.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

func dialSession(ctx context.Context, s *client.Session, port int) (net.Conn, error) {
	return s.Dial(ctx, port)
}

func newTransport(dial func(context.Context, *client.Session, int) (net.Conn, error)) *transport {
	return &transport{&http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, dialTimeout)
			defer cancel()
			target := ctx.Value(targetKey{}).(Target)
			conn, err := dial(ctx, target.Session, target.Port)
			if err != nil {
				return nil, dialError{err}
			}
			return conn, nil
		},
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
	return t.pool.RoundTrip(r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		GotConn: func(got httptrace.GotConnInfo) {
			if conn, ok := got.Conn.(*client.Conn); ok {
				release()
				release = conn.KeepAwake()
			}
		},
	})))
}
