// Package ports proxies HTTP and WebSocket to servers in sandboxes.
package ports

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// Config is what the proxy has to know of the gateway.
type Config struct {
	// Cookies and IsToken name the gateway's credentials, which no sandbox may see or set.
	Cookies []string
	IsToken func(string) bool
	// Client returns the address that a request comes from.
	Client func(*http.Request) string
	// Proxied says that X-Forwarded-Proto is from the operator's own proxy.
	Proxied bool
}

// Target is where an authenticated request goes.
type Target struct {
	Session *client.Session
	Port    int
	// Prefix is the start of the path that names the target, with no slash at its end. It is
	// empty in the host-based form, where the sandbox's pages have an origin to themselves.
	Prefix string
	// Origin is that origin, and empty where they share the gateway's.
	Origin string
	// Localhost has the server see what a browser on its own machine would send, for one that
	// takes no other Host. Framed says that the page is in a frame of another site.
	Localhost, Framed bool

	// page says that a person is waiting, who would rather be told that nothing listens yet.
	page bool
}

func (t Target) sharesOrigin() bool { return t.Origin == "" }

// Proxy keeps connections to sandboxes between requests.
type Proxy struct {
	config    Config
	transport *transport
}

// New returns a proxy, which the caller must close.
func New(config Config) *Proxy {
	return &Proxy{config: config, transport: newTransport(dialSession)}
}

// Close drops the idle connections.
func (p *Proxy) Close() { p.transport.pool.CloseIdleConnections() }

// discard takes ReverseProxy's complaints about bodies that a sandbox or a client cut off.
var discard = log.New(io.Discard, "", 0)

// bulkSize is that of the buffer for a download. A stream, of which thousands may be open, keeps the usual one.
const bulkSize = 128 << 10

type bulkBuffers struct{}

func (bulkBuffers) Get() []byte { return make([]byte, bulkSize) }
func (bulkBuffers) Put([]byte)  {}

// Serve answers r from the target, waking its session if need be.
func (p *Proxy) Serve(w http.ResponseWriter, r *http.Request, target Target) {
	// A server may answer while the body is still coming. HTTP/2 allows that unasked.
	_ = http.NewResponseController(w).EnableFullDuplex()
	body := newUpload(w, r)
	defer body.abandon()
	target.page = !target.sharesOrigin() && WantsPage(r)
	var proxy httputil.ReverseProxy
	proxy = httputil.ReverseProxy{
		Transport:     p.transport,
		FlushInterval: -1,
		ErrorLog:      discard,
		Rewrite:       func(r *httputil.ProxyRequest) { p.rewrite(r, target) },
		ModifyResponse: func(response *http.Response) error {
			p.config.screen(response.Header, target)
			if _, ok := response.Header["Content-Type"]; !ok {
				w.Header()["Content-Type"] = nil // or the server guesses one
			}
			if response.ContentLength > bulkSize {
				proxy.BufferPool = bulkBuffers{}
			}
			body.answerBegins(response.StatusCode)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			zerolog.Ctx(r.Context()).Debug().Err(err).Msg("a request to a port failed")
			failure := Explain(err)
			if ended, ok := errors.AsType[*problem.Problem](context.Cause(r.Context())); ok {
				failure = ended
			}
			if body.answerBegins(failure.Status); target.page {
				WritePage(w, failure)
			} else {
				problem.Write(w, failure)
			}
		},
	}
	r = r.WithContext(context.WithValue(r.Context(), targetKey{}, target))
	r.Body = body
	proxy.ServeHTTP(w, r)
	body.drain()
}

// appURL has the path and query byte for byte as they were sent, less the prefix.
func appURL(in *http.Request, target Target) *url.URL {
	sent := in.RequestURI
	if !strings.HasPrefix(sent, "/") {
		sent = in.URL.RequestURI()
	}
	whole, query, asks := strings.Cut(sent, "?")
	// Segments are counted, not matched, because the client may have escaped any of them.
	skip := strings.Count(target.Prefix, "/") + 1
	path := "/"
	if segments := strings.SplitN(whole, "/", skip+1); len(segments) > skip {
		path += segments[skip]
	}
	u := &url.URL{Scheme: "http", Host: poolKey(in.Context(), target), Opaque: path, RawQuery: query, ForceQuery: asks}
	if strings.HasPrefix(path, "//") {
		// The library would take that for a host.
		u.Opaque, u.RawPath = "", path
		u.Path, _ = url.PathUnescape(path) // The server has checked it.
	}
	return u
}

func (p *Proxy) rewrite(r *httputil.ProxyRequest, target Target) {
	// The trailer's values come after the body, too late for a copy.
	r.Out.URL, r.Out.Trailer = appURL(r.In, target), r.In.Trailer
	r.SetXForwarded()
	r.Out.Header.Set("X-Forwarded-For", p.config.Client(r.In))
	if strings.HasPrefix(target.Origin, "https:") || p.config.Proxied && r.In.Header.Get("X-Forwarded-Proto") == "https" {
		r.Out.Header.Set("X-Forwarded-Proto", "https")
	}
	r.Out.Header.Del("X-Forwarded-Prefix")
	if target.sharesOrigin() {
		r.Out.Host = "localhost:" + strconv.Itoa(target.Port)
	}
	if target.Prefix != "" {
		r.Out.Header.Set("X-Forwarded-Prefix", target.Prefix)
	}
	if target.Localhost {
		seemLocal(r.Out, target)
	}
	p.config.withhold(r.Out.Header, target)
}

// seemLocal leaves no trace of the port's own origin, since servers compare the headers that name it.
func seemLocal(r *http.Request, target Target) {
	r.Host = "localhost:" + strconv.Itoa(target.Port)
	r.Header.Del("X-Forwarded-Host")
	r.Header.Del("X-Forwarded-Proto")
	for _, name := range []string{"Origin", "Referer"} {
		if rest, own := strings.CutPrefix(r.Header.Get(name), target.Origin); own && (rest == "" || rest[0] == '/') {
			r.Header.Set(name, "http://"+r.Host+rest)
		}
	}
}

var problems = []struct {
	cause  error
	status int
	code   string
}{
	{client.ErrNotFound, http.StatusNotFound, "no_session"},
	{client.ErrDenied, http.StatusForbidden, "denied"},
	{client.ErrSessionClosed, http.StatusGone, "session_closed"},
	{client.ErrPaused, http.StatusConflict, "paused"},
	{client.ErrTooManyTunnels, http.StatusTooManyRequests, "too_many_tunnels"},
	{client.ErrNotListening, http.StatusBadGateway, "not_listening"},
	{client.ErrTerminalNotStarted, http.StatusBadRequest, "cannot_start"},
	{client.ErrTerminalGone, http.StatusGone, "terminal_gone"},
	{client.ErrTerminalTaken, http.StatusConflict, "terminal_taken"},
}

// Explain gives the failure of a tunnel its status.
func Explain(err error) *problem.Problem {
	for _, p := range problems {
		if errors.Is(err, p.cause) {
			return problem.New(p.status, p.code, "%v", err)
		}
	}
	if refusal, ok := errors.AsType[*events.ScopeError](err); ok {
		return problem.InsufficientScope(refusal)
	}
	if refusal, ok := errors.AsType[*client.ResultError](err); ok {
		return problem.New(http.StatusServiceUnavailable, refusal.Result.Reason, "the session did not wake: %v", err)
	}
	if errors.Is(err, client.ErrUnavailable) {
		return problem.New(http.StatusServiceUnavailable, "unavailable", "no worker reached the sandbox in %s", DialTimeout)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return problem.New(http.StatusGatewayTimeout, "timeout", "the session did not wake, or its server did not answer, in time")
	}
	return problem.New(http.StatusBadGateway, "bad_gateway", "the sandbox's server gave no valid answer")
}
