package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"strings"
	"sync"
	"time"
)

const (
	bufferSize = 32 << 10
	// poolIdle is how long an unused connection to an upstream is kept.
	poolIdle = 50 * time.Second
)

var (
	buffers = &bufferPool{sync.Pool{New: func() any { return new([bufferSize]byte) }}}
	// The library's own messages may quote an upstream, and so a secret.
	discard = log.New(io.Discard, "", 0)
)

type bufferPool struct{ pool sync.Pool }

func (b *bufferPool) Get() []byte       { return b.pool.Get().(*[bufferSize]byte)[:] }
func (b *bufferPool) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }

// exchangeKey finds the exchange in the context of a request to an upstream.
type exchangeKey struct{}

func newTransport(roots *x509.CertPool) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, refused := ctx.Value(exchangeKey{}).(*exchange).dial()
			if refused != nil {
				return nil, refused
			}
			return conn, nil
		},
		TLSClientConfig:        &tls.Config{RootCAs: roots},
		TLSHandshakeTimeout:    10 * time.Second,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		DisableCompression:     true,
		MaxResponseHeaderBytes: 4 * maxHeaderSize,
		MaxIdleConns:           16,
		MaxIdleConnsPerHost:    8,
		IdleConnTimeout:        poolIdle,
	}
}

// passage is how a request and its answer change on their way through.
type passage struct {
	scheme  string
	roots   *x509.CertPool
	request func(*http.Request)
	answer  func(*http.Response)
	// header is for each that reaches the client, interim ones and trailers too.
	header func(http.Header)
}

func (x *exchange) servePlain() *refusal {
	return x.forward(passage{
		scheme: x.r.URL.Scheme, roots: x.proxy.publicRoots,
		request: func(*http.Request) {}, answer: func(*http.Response) {}, header: func(http.Header) {},
	})
}

// forward makes one round trip, so it follows no redirect.
func (x *exchange) forward(p passage) (refused *refusal) {
	proxy := httputil.ReverseProxy{
		Transport:     x.session.transport(x.egress, x.route, p.roots),
		FlushInterval: -1,
		BufferPool:    buffers,
		ErrorLog:      discard,
		Rewrite: func(r *httputil.ProxyRequest) {
			x.aim(r.Out, p.scheme)
			p.request(r.Out)
		},
		ModifyResponse: func(answer *http.Response) error {
			answer.Header.Del(reasonHeader)
			if answer.StatusCode == http.StatusSwitchingProtocols {
				p.header(answer.Header)
			}
			p.answer(answer)
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { refused = x.explain(err) },
	}
	ctx := httptrace.WithClientTrace(context.WithValue(x.ctx, exchangeKey{}, x), &httptrace.ClientTrace{
		GotConn: func(got httptrace.GotConnInfo) { x.connected(got.Conn.RemoteAddr().String()) },
	})
	request := x.r.WithContext(ctx)
	request.Body = clientBody{x.r.Body, x}
	_ = x.control.EnableFullDuplex() // Only HTTP/1 needs asking.
	proxy.ServeHTTP(clientWriter{x.w, x, p.header}, request)
	p.header(x.w.Header())
	return refused
}

// aim points a request at the target that was allowed, whatever its Host header said.
func (x *exchange) aim(out *http.Request, scheme string) {
	out.URL.Scheme, out.URL.Host, out.URL.User = scheme, x.target.String(), nil
	// The library drops what it cannot parse, but the proxy decides nothing by the query.
	out.URL.RawQuery = x.r.URL.RawQuery
	out.Host = strings.TrimSuffix(out.URL.Host, ":"+usualPorts[scheme])
	// The proxy's own server says "continue".
	out.Header.Del("Expect")
	// After an upgrade to HTTP/2 or TLS, the client could ask for any host and path.
	if !strings.EqualFold(out.Header.Get("Upgrade"), "websocket") || !x.bodyRead.Load() {
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
}

// explain keeps only errors of kinds that cannot quote what was sent or received.
func (x *exchange) explain(err error) *refusal {
	if x.r.Context().Err() != nil {
		return deny(reasonUpstream, "the client went away before %s answered", x.target)
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return deny(reasonUpstream, "the proxy does not trust the certificate of %s", x.target).because(untrusted)
	}
	if broken, ok := errors.AsType[*net.OpError](err); ok {
		return deny(reasonUpstream, "the connection to %s broke", x.target).because(broken)
	}
	return deny(reasonUpstream, "%s gave no answer that the proxy could read", x.target)
}
