package ports

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
)

const prefix = "/v1/sessions/s/ports/80"

type noNetwork struct{}

func (noNetwork) Dial(string, string) (net.Conn, error) { return nil, net.ErrClosed }

// session returns a handle that is good only for its name.
func session(t *testing.T, tenant, name string) *client.Session {
	c, err := client.Connect("nats://127.0.0.1", tenant, client.WithNATSOptions(nats.SetCustomDialer(noNetwork{}), nats.RetryOnFailedConnect(true)))
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c.Session(name)
}

// proxyTo returns a proxy whose sandboxes give the raw answers of a function, and hang up at an empty one.
func proxyTo(t *testing.T, answer func(sandbox string, r *http.Request) string) (p *Proxy, dials *atomic.Int32) {
	p, dials = New(Config{
		Cookies: []string{"gate"}, IsToken: func(text string) bool { return text == "secret" }, Client: func(*http.Request) string { return "192.0.2.1" },
	}), new(atomic.Int32)
	p.transport = newTransport(func(_ context.Context, target Target) (net.Conn, error) {
		s, port := target.Session, target.Port
		dials.Add(1)
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			for in := bufio.NewReader(far); ; {
				r, err := http.ReadRequest(in)
				if err != nil {
					return
				}
				text := answer(fmt.Sprintf("%s:%d", s.Address(), port), r)
				if _, err := io.WriteString(far, strings.ReplaceAll(text, "\n", "\r\n")); err != nil || text == "" {
					return
				}
			}
		}()
		return near, nil
	})
	t.Cleanup(p.Close)
	return p, dials
}

func serve(p *Proxy, target Target, method, url string, header http.Header) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, url, nil)
	r.Header = header
	p.Serve(w, r, target)
	return w
}

func TestRequestsLoseThePrefixAndTheCredentials(t *testing.T) {
	seen := make(chan *http.Request, 1)
	p, _ := proxyTo(t, func(_ string, r *http.Request) string {
		seen <- r
		return "HTTP/1.1 204 No Content\n\n"
	})
	header := http.Header{
		"Authorization": {"Bearer secret"}, "Cookie": {"a=1; gate=secret", "b=2"},
		"X-Forwarded-For": {"forged"}, "X-Forwarded-Prefix": {"/forged"}, "Forwarded": {"for=forged"}, "User-Agent": {"test"},
	}
	want := http.Header{
		"User-Agent": {"test"}, "X-Forwarded-Prefix": {prefix},
		"X-Forwarded-For": {"192.0.2.1"}, "X-Forwarded-Host": {"example.com"}, "X-Forwarded-Proto": {"http"},
	}
	target := Target{Session: session(t, "t", "s"), Port: 80, Prefix: prefix}
	for url, wantURL := range map[string]string{
		prefix:                        "/",
		prefix + "/a%2Fb//c/":         "/a%2Fb//c/",
		"/v1/sessions/%73/ports/080/": "/",
		prefix + "/?b=%20&a;c":        "/?b=%20&a;c",
	} {
		serve(p, target, http.MethodGet, url, header)
		r := <-seen
		assert.Equal(t, "localhost:80"+wantURL, r.Host+r.RequestURI)
		assert.Equal(t, want, r.Header)
	}

	target.Prefix, target.Origin = "", "http://sandbox.localhost"
	serve(p, target, http.MethodGet, "/x/y", header)
	r := <-seen
	assert.Equal(t, "example.com/x/y", r.Host+r.RequestURI)
	want.Del("X-Forwarded-Prefix")
	want.Set("Cookie", "a=1; b=2")
	assert.Equal(t, want, r.Header)
}

func TestResponsesActOnlyOnTheSandboxsOwnPages(t *testing.T) {
	p, _ := proxyTo(t, func(string, *http.Request) string {
		return `HTTP/1.1 103 Early Hints
Set-Cookie: early=1

HTTP/1.1 302 Found
Location: /login
Content-Security-Policy: default-src *
Access-Control-Allow-Origin: *
Service-Worker-Allowed: /
Clear-Site-Data: "*"
X-Accel-Redirect: /internal
X-Own: kept
Set-Cookie: own=1; Path=/
Set-Cookie: wide=1; dOmAiN = example.com; Secure
Set-Cookie: gate=forged
Set-Cookie: =gate=forged
Content-Length: 0

`
	})
	fetch := func(prefix string) http.Header {
		target := Target{Session: session(t, "t", "s"), Port: 80, Prefix: prefix}
		if prefix == "" {
			target.Origin = "http://sandbox.localhost"
		}
		gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { p.Serve(w, r, target) }))
		defer gateway.Close()
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(code int, _ textproto.MIMEHeader) error { return fmt.Errorf("a %d was passed on", code) },
		})
		r, err := http.NewRequestWithContext(ctx, http.MethodGet, gateway.URL+prefix+"/", nil)
		require.NoError(t, err)
		response, err := gateway.Client().Transport.RoundTrip(r)
		require.NoError(t, err)
		defer response.Body.Close()
		response.Header.Del("Date")
		response.Header.Del("Content-Length")
		return response.Header
	}
	assert.Equal(t, http.Header{
		"Location": {prefix + "/login"}, "X-Own": {"kept"}, "Content-Security-Policy": {"sandbox"},
		"X-Content-Type-Options": {"nosniff"}, "Referrer-Policy": {"no-referrer"}, "Cache-Control": {"no-store"},
	}, fetch(prefix))
	assert.Equal(t, http.Header{
		"Location": {"/login"}, "X-Own": {"kept"}, "Content-Security-Policy": {"default-src *"},
		"Access-Control-Allow-Origin": {"*"}, "Service-Worker-Allowed": {"/"}, "Set-Cookie": {"own=1; Path=/", "wide=1; Secure"},
	}, fetch(""))
}

func TestPooledConnectionsStayWithTheirTarget(t *testing.T) {
	p, dials := proxyTo(t, func(sandbox string, _ *http.Request) string {
		return "HTTP/1.1 204 No Content\nSandbox: " + sandbox + "\n\n"
	})
	targets := []Target{
		{Session: session(t, "a", "s"), Port: 80}, {Session: session(t, "a", "S"), Port: 80},
		{Session: session(t, "b", "s"), Port: 80}, {Session: session(t, "a", "s"), Port: 81},
	}
	for _, target := range append(targets, targets...) {
		w := serve(p, target, http.MethodGet, "/", http.Header{})
		assert.Equal(t, fmt.Sprintf("%s:%d", target.Session.Address(), target.Port), w.Header().Get("Sandbox"))
	}
	assert.EqualValues(t, len(targets), dials.Load())
}

func TestOnlyRequestsThatChangeNothingAreRepeated(t *testing.T) {
	for method, want := range map[string]int{http.MethodGet: 2, http.MethodPost: 1} {
		p, dials := proxyTo(t, func(string, *http.Request) string { return "" })
		w := serve(p, Target{Session: session(t, "t", "s"), Port: 80}, method, "/", http.Header{})
		assert.Equal(t, http.StatusBadGateway, w.Code)
		assert.Equal(t, "application/problem+json", w.Header().Get("Content-Type"))
		assert.EqualValues(t, want, dials.Load(), method)
	}
}
