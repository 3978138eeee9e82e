package proxy

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	patience   = 30 * time.Second
	theKey     = "lwk1_first.KEY"
	otherKey   = "lwk1_second.KEY"
	theSecret  = "sk-top/SECRET+1"
	onLoopback = "privateRanges: 127.0.0.0/8"
)

var (
	loopback = netip.MustParseAddr("127.0.0.1")
	first    = Caller{Address: events.Address{Tenant: "acme", Session: "one"}, Profile: "default", Grant: "1"}
	second   = Caller{Address: events.Address{Tenant: "beta", Session: "two"}, Profile: "other", Grant: "2"}
)

// rig is a proxy, with stand-ins for all that it is given. Every name resolves to loopback.
type rig struct {
	t       testing.TB
	dir     string
	address string
	proxy   *Proxy
	stop    context.CancelFunc

	mu sync.Mutex
	// callers are by key. The empty key stands for the address 127.0.0.1.
	callers  map[string]Caller
	trouble  func(context.Context) error
	lookups  []string
	denials  []events.EgressDenied
	unheard  error
	log      bytes.Buffer
	answered []netip.Addr
}

func profiles(egress, other string) string {
	return fmt.Sprintf("tenants: {acme: {profiles: default}, beta: {profiles: [default, other, none]}}\nprofiles: {default: {egress: {%s}}, other: {egress: {%s}}, none: }", egress, other)
}

// start takes the egress key of the first caller's profile, without its braces.
func start(t testing.TB, egress string, adjust ...func(*Proxy)) *rig {
	r := &rig{t: t, dir: t.TempDir(), callers: map[string]Caller{theKey: first, otherKey: second}, answered: []netip.Addr{loopback}}
	r.write("profiles.yaml", profiles(egress, ""))
	catalog, err := catalog.Load(filepath.Join(r.dir, "profiles.yaml"), catalog.DefaultProfile())
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(zerolog.New(r).WithContext(context.Background()))
	r.address, r.stop = listener.Addr().String(), stop
	r.proxy = New(ctx, Options{Callers: r, Catalog: catalog, Resolver: r, Report: r.report, Recheck: 10 * time.Millisecond})
	for _, change := range adjust {
		change(r.proxy)
	}
	served := make(chan error)
	go catalog.Follow(ctx)
	go func() { served <- r.proxy.Serve(listener) }()
	t.Cleanup(func() {
		stop()
		require.NoError(t, <-served)
		r.with(func() {
			for _, private := range []string{"KEY", "SECRET", "QUERY", "panic", "superfluous", "hijacked"} {
				require.NotContains(t, r.log.String()+fmt.Sprint(r.denials), private)
			}
		})
	})
	return r
}

func (r *rig) with(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *rig) Write(line []byte) (n int, err error) {
	r.with(func() { n, err = r.log.Write(line) })
	return n, err
}

func (r *rig) Identify(ctx context.Context, from netip.Addr, key string) (Caller, error) {
	r.mu.Lock()
	caller, known := r.callers[key]
	trouble := r.trouble
	r.mu.Unlock()
	if trouble != nil {
		return Caller{}, trouble(ctx)
	}
	if !known || from != loopback {
		return Caller{}, fmt.Errorf("%w: no such session", ErrUnknown)
	}
	return caller, nil
}

func (r *rig) LookupNetIP(_ context.Context, _, host string) (found []netip.Addr, _ error) {
	r.with(func() { r.lookups, found = append(r.lookups, host), r.answered })
	return found, nil
}

func (r *rig) report(_ context.Context, address events.Address, denied events.EgressDenied) (err error) {
	r.with(func() {
		if err = r.unheard; err == nil && address == first.Address {
			r.denials = append(r.denials, denied)
		}
	})
	return err
}

func (r *rig) write(name, content string) {
	name = filepath.Join(r.dir, name)
	require.NoError(r.t, os.MkdirAll(filepath.Dir(name), 0o700))
	require.NoError(r.t, os.WriteFile(name, []byte(content), 0o600))
}

func (r *rig) reconfigure(egress, other string) {
	changed := r.proxy.options.Catalog.Changed()
	r.write("profiles.yaml", profiles(egress, other))
	waitFor(r.t, changed)
}

func waitFor[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		require.FailNow(t, "nothing came")
	}
	return value
}

// eventually holds the lock for each try.
func (r *rig) eventually(holds func() bool, what ...any) {
	r.t.Helper()
	require.Eventually(r.t, func() (ok bool) {
		r.with(func() { ok = holds() })
		return ok
	}, patience, 5*time.Millisecond, what...)
}

// logged waits for a line that has all the parts.
func (r *rig) logged(parts ...string) {
	r.t.Helper()
	r.eventually(func() bool {
		return slices.ContainsFunc(strings.Split(r.log.String(), "\n"), func(line string) bool {
			return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
		})
	}, "no line has %q", parts)
}

// client sends everything through the proxy, as HTTP_PROXY and HTTPS_PROXY would have it.
func (r *rig) client(key string, trusted ...*standIn) *http.Client {
	transport := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: r.address, User: url.UserPassword("session", key)})}
	for _, s := range trusted {
		transport.TLSClientConfig = s.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	}
	r.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: patience}
}

// wire is a connection to the proxy on which a test writes what it likes.
type wire struct {
	*net.TCPConn
	t  testing.TB
	in *bufio.Reader
}

func (r *rig) send(text string) wire {
	conn, err := net.Dial("tcp", r.address)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	require.NoError(r.t, conn.SetDeadline(time.Now().Add(patience)))
	w := wire{conn.(*net.TCPConn), r.t, bufio.NewReader(conn)}
	w.say(text)
	return w
}

// head is a request's header, with the key if there is one.
func head(key, method, target string, lines ...string) string {
	if key != "" {
		lines = append(lines, "Proxy-Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte("session:"+key)))
	}
	return strings.Join(slices.Concat([]string{method + " " + target + " HTTP/1.1", "Host: elsewhere.test"}, lines, []string{"", ""}), "\r\n")
}

func (w wire) Read(p []byte) (int, error) { return w.in.Read(p) }

func (w wire) say(text string) {
	_, err := io.WriteString(w.TCPConn, text)
	require.NoError(w.t, err)
}

func (w wire) hears(want string) {
	w.t.Helper()
	hears(w.t, w.in, want)
}

func hears(t testing.TB, from io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(from, got)
	require.NoError(t, err)
	require.Equal(t, want, string(got))
}

// ends waits for the proxy to close the connection, and returns what came first.
func (w wire) ends() string {
	w.t.Helper()
	rest, err := io.ReadAll(w.in)
	require.NotErrorIs(w.t, err, os.ErrDeadlineExceeded)
	return string(rest)
}

// reply is an answer whose body has not been read.
type reply struct {
	*http.Response
	t testing.TB
}

func (w wire) reply() reply {
	w.t.Helper()
	answer, err := http.ReadResponse(w.in, nil) //nolint:bodyclose // The connection is closed.
	require.NoError(w.t, err)
	return reply{answer, w.t}
}

func (r *rig) ask(key, method, target string, lines ...string) reply {
	r.t.Helper()
	return r.send(head(key, method, target, lines...)).reply()
}

func (a reply) text() string {
	a.t.Helper()
	body, err := io.ReadAll(a.Body)
	require.NoError(a.t, err)
	return string(body)
}

// refuses checks a refusal, and returns its text.
func (a reply) refuses(status int, code string) string {
	a.t.Helper()
	require.Equal(a.t, fmt.Sprint(status, " ", code), fmt.Sprint(a.StatusCode, " ", a.Header.Get(reasonHeader)))
	return a.text()
}

func (r *rig) tunnel(target string) wire {
	r.t.Helper()
	w := r.send(head(theKey, "CONNECT", target))
	w.hears("HTTP/1.1 200 Connection established\r\n\r\n")
	return w
}

// standIn is an upstream. Over TLS, its certificate is for example.com.
type standIn struct {
	*httptest.Server
	port string

	mu          sync.Mutex
	connections int
	requests    []*http.Request
}

func hello(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }

func serve(t testing.TB, handler http.HandlerFunc, begin func(*httptest.Server)) *standIn {
	s := &standIn{}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r.Clone(context.Background()))
		s.mu.Unlock()
		handler(w, r)
	}))
	s.Config.ErrorLog = discard
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if state == http.StateNew {
			s.connections++
		}
	}
	begin(s.Server)
	_, s.port, _ = net.SplitHostPort(s.Listener.Addr().String())
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s
}

var (
	plainHTTP = (*httptest.Server).Start
	overTLS   = (*httptest.Server).StartTLS
)

func overHTTP2(s *httptest.Server) {
	s.EnableHTTP2 = true
	s.StartTLS()
}

func (s *standIn) seen() (connections int, requests []*http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connections, s.requests
}

func (s *standIn) last() *http.Request {
	_, requests := s.seen()
	return requests[len(requests)-1]
}

// route is an egress key with the route "api" to the stand-in's /v1.
func (s *standIn) route(more string) string {
	return fmt.Sprintf(`%s, routes: {api: {upstream: "https://example.com:%s/v1", variable: API, caFile: ca.pem,
  secretFile: ["secrets/{tenant}/{session}", "secrets/{tenant}.all", secret], %s}}`, onLoopback, s.port, more)
}

func startRoute(t testing.TB, s *standIn, more string, adjust ...func(*Proxy)) *rig {
	r := start(t, s.route(more), adjust...)
	r.write("secret", theSecret+"\n")
	r.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})))
	return r
}

// listen serves TCP, and returns the port.
func listen(t testing.TB, handle func(*net.TCPConn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn.(*net.TCPConn))
			}()
		}
	}()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

func echo(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) }
