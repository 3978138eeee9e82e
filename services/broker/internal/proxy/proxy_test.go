package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/allowlist"
	"github.com/lullwake/lullwake/pkg/events"
)

const anyPortOfA = onLoopback + `, allow: "a.test:*"`

func TestOnlyTheListedHostIsReached(t *testing.T) {
	t.Parallel()
	a, b := serve(t, hello, plainHTTP), serve(t, hello, plainHTTP)
	r := start(t, onLoopback+`, allow: "a.test:`+a.port+`"`)
	for _, target := range []string{
		"b.test:" + b.port, "127.0.0.1:" + b.port, "a.test:" + b.port,
		"b.test:" + a.port, "127.0.0.1:" + a.port, "[::ffff:127.0.0.1]:" + a.port, "a.test.b.test:" + a.port,
	} {
		assert.Contains(t, r.ask(theKey, "GET", "http://"+target+"/?QUERY").refuses(403, "not_allowed"), `is not on the allow-list of the profile "default"`)
		r.ask(theKey, "CONNECT", target).refuses(403, "not_allowed")
	}
	r.ask(theKey, "GET", "http://a.test:"+a.port+"@b.test:"+b.port+"/").refuses(403, "not_allowed")
	r.ask(otherKey, "GET", "http://a.test:"+a.port+"/").refuses(403, "not_allowed")
	r.logged("egress denied", `"tenant":"acme"`, `"session":"one"`, `"target":"b.test:`+b.port, `"reason":"not_allowed"`)

	assert.Equal(t, "hello", r.ask(theKey, "GET", "http://A.Test.:"+a.port+"/x%2Fy?QUERY;a=%zz", "Connection: Upgrade", "Upgrade: h2c").text())
	assert.Equal(t, "a.test:"+a.port+" /x%2Fy?QUERY;a=%zz", a.last().Host+" "+a.last().RequestURI)
	assert.Empty(t, a.last().Header, "the key, or something of the proxy's, got through")
	r.logged("egress allowed", `"tenant":"acme"`, `"session":"one"`, `"target":"a.test:`+a.port, `"address":"127.0.0.1"`)

	toA, _ := a.seen()
	toB, _ := b.seen()
	assert.Equal(t, []int{1, 0}, []int{toA, toB})
	r.with(func() { assert.Equal(t, []string{"a.test."}, r.lookups) })
}

func TestARefusedNameIsNeverLookedUp(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	r.with(func() { r.callers["bare"] = Caller{Address: second.Address, Profile: "none"} })
	r.with(func() { r.callers["gone"] = Caller{Address: second.Address, Profile: "gone"} })
	for _, key := range []string{theKey, "bare", "gone"} {
		r.ask(key, "GET", "http://data.leak.test:1/").refuses(403, "not_allowed")
		r.ask(key, "CONNECT", "data.leak.test:1").refuses(403, "not_allowed")
	}
	r.ask("", "CONNECT", "data.leak.test:1").refuses(407, "unknown_caller")
	r.eventually(func() bool { return len(r.denials) == 2 })
	r.with(func() {
		assert.Empty(t, r.lookups)
		assert.Equal(t, events.EgressDenied{
			Reason: "not_allowed", Target: "data.leak.test:1", Message: `data.leak.test:1 is not on the allow-list of the profile "default"`,
		}, r.denials[0])
	})
	_, err := r.client(theKey).Get("https://data.leak.test:1/") //nolint:bodyclose // It fails.
	assert.ErrorContains(t, err, "data.leak.test:1 is not on the allow-list")
}

func TestResolveKeepsOnlyWhatMayBeDialled(t *testing.T) {
	t.Parallel()
	target, private := allowlist.Target{Host: "a.test", Port: 443}, allowlist.Ranges{netip.MustParsePrefix("10.1.0.0/16")}
	for answer, want := range map[string]string{
		"169.254.169.254 ::ffff:11.0.0.1 10.2.0.1 10.1.0.1 ::1": "[11.0.0.1 10.1.0.1]",
		"169.254.169.254 64:ff9b::a9fe:a9fe":                    "address_refused",
		"":                                                      "upstream_failed",
	} {
		resolver := &rig{}
		for address := range strings.FieldsSeq(answer) {
			resolver.answered = append(resolver.answered, netip.MustParseAddr(address))
		}
		if passed, refused := resolve(t.Context(), resolver, target, private); refused != nil {
			assert.Equal(t, want, refused.code)
			assert.Empty(t, passed)
		} else {
			assert.Equal(t, want, fmt.Sprint(passed))
		}
	}
}

func TestAPooledConnectionServesOnlyTheRulesThatMadeIt(t *testing.T) {
	t.Parallel()
	a, r := serve(t, hello, plainHTTP), start(t, "")
	const publicOnly = `allow: ["a.test:*", "127.0.0.1:*"]`
	r.reconfigure(anyPortOfA, publicOnly)
	url := "http://a.test:" + a.port + "/"
	kept := r.send(head(theKey, "GET", url))
	assert.Equal(t, "hello", kept.reply().text())
	kept.say(head(theKey, "GET", url))
	assert.Equal(t, "hello", kept.reply().text())

	kept.say(head(otherKey, "GET", url))
	assert.NotContains(t, kept.reply().refuses(403, "address_refused"), "127.0.0.1")
	r.reconfigure(publicOnly, "")
	assert.Contains(t, r.ask(theKey, "GET", url).refuses(403, "address_refused"), "loopback")
	r.ask(theKey, "CONNECT", "a.test:"+a.port).refuses(403, "address_refused")
	connections, requests := a.seen()
	assert.Equal(t, []int{1, 2}, []int{connections, len(requests)})

	assert.Equal(t, "hello", r.ask(theKey, "GET", "http://127.0.0.1:"+a.port+"/").text(), "a listed address needs no range")
}

func TestCallersAreKnownByKeyOrAddress(t *testing.T) {
	t.Parallel()
	r, url := start(t, anyPortOfA), "http://a.test:"+serve(t, hello, plainHTTP).port
	unknown := r.ask("", "GET", url, "X-Forwarded-For: 127.0.0.2")
	assert.Contains(t, unknown.refuses(407, "unknown_caller"), "no such session")
	assert.Contains(t, unknown.Header.Get("Proxy-Authenticate"), "Basic")
	r.ask("", "GET", "/keys/wrong.KEY/routes/api").refuses(401, "unknown_caller")

	r.with(func() { r.callers[""] = first })
	assert.Equal(t, "hello", r.ask("", "GET", url, "X-Forwarded-For: 127.0.0.2").text())
	r.ask("wrong.KEY", "GET", url).refuses(407, "unknown_caller")

	r.with(func() { r.trouble = func(context.Context) error { return errors.New("the store is down") } })
	assert.NotContains(t, r.ask(theKey, "GET", url).refuses(503, "unavailable"), "store")
	r.logged("egress denied", "the store is down")
}

func TestMalformedRequestsAreExplained(t *testing.T) {
	t.Parallel()
	r := start(t, anyPortOfA)
	for request, cause := range map[string]string{
		"CONNECT a.test": "not a port", "CONNECT a.test:0": "not a port", "CONNECT 127.1:1": "neither", "CONNECT /x": "neither",
		"GET ftp://a.test:1/?QUERY": "use CONNECT", "GET http:///x": "neither", "GET http:a.test": "neither",
	} {
		method, target, _ := strings.Cut(request, " ")
		assert.Contains(t, r.ask(theKey, method, target).refuses(400, "bad_request"), cause, request)
	}
	for _, path := range []string{"/", "/routes/", "/routes/other/x", "/routes/" + theKey, "/keys/" + theKey} {
		r.ask(theKey, "GET", path).refuses(403, "unknown_route")
	}
	r.with(func() { assert.Empty(t, r.lookups) })
}

func TestAnUpstreamThatHangsUpIsABadGateway(t *testing.T) {
	t.Parallel()
	r := start(t, anyPortOfA)
	r.ask(theKey, "GET", "http://a.test:"+listen(t, func(*net.TCPConn) {})+"/?QUERY").refuses(502, "upstream_failed")
	r.logged("egress failed", `"session":"one"`)
}

func TestATunnelCarriesEarlyBytesGreetingsAndHalfCloses(t *testing.T) {
	t.Parallel()
	port := listen(t, func(conn *net.TCPConn) {
		fmt.Fprint(conn, "ready ")
		all, _ := io.ReadAll(conn)
		fmt.Fprint(conn, len(all), " ", string(all[:min(len(all), 5)]))
	})
	r := start(t, anyPortOfA)
	r.tunnel("a.test:" + port).hears("ready ")

	w := r.send(head(theKey, "CONNECT", "a.test:"+port) + "early")
	w.hears("HTTP/1.1 200 Connection established\r\n\r\nready ")
	w.say(strings.Repeat("x", 1e6))
	require.NoError(t, w.CloseWrite())
	assert.Equal(t, "1000005 early", w.ends())
}

// clientHello returns the first record that a client sends.
func clientHello(name string) []byte {
	var sent bytes.Buffer
	_ = tls.Client(recorder{to: &sent}, &tls.Config{ServerName: name, InsecureSkipVerify: name == ""}).Handshake()
	return sent.Bytes()
}

type recorder struct {
	net.Conn
	to io.Writer
}

func (recorder) Read([]byte) (int, error)      { return 0, io.EOF }
func (r recorder) Write(p []byte) (int, error) { return r.to.Write(p) }

func inPieces(record []byte) (records []byte) {
	for _, b := range record[5:] {
		records = append(append(records, record[:3]...), 0, 1, b)
	}
	return records
}

func TestTheServerNameMustBeTheTunnelsHost(t *testing.T) {
	t.Parallel()
	secure := serve(t, hello, overTLS)
	r := start(t, onLoopback+`, allow: ["a.test:*", "example.com:*", "127.0.0.1:*"]`)
	answer, err := r.client(theKey, secure).Get("https://example.com:" + secure.port)
	require.NoError(t, err)
	defer answer.Body.Close()
	hears(t, answer.Body, "hello")

	port := listen(t, echo)
	for _, sent := range [][]byte{clientHello("A.test"), inPieces(clientHello("a.test")), clientHello(""), []byte("\x16\x20"), []byte("S")} {
		w := r.tunnel("a.test:" + port)
		w.say(string(sent))
		w.hears(string(sent))
	}
	w, other := r.tunnel("127.0.0.1:"+port), clientHello("b.test")
	w.say(string(other))
	w.hears(string(other))

	received := make(chan []byte)
	port = listen(t, func(conn *net.TCPConn) {
		all, _ := io.ReadAll(conn)
		received <- all
	})
	warning := []byte{21, 3, 1, 0, 2, 1, 90}
	oddVersion := append([]byte{22, 4}, other[2:]...)
	for _, sent := range [][]byte{other, inPieces(other), oddVersion, append(warning, other...), []byte("\x16\x03\x01\x00\x04\x02\x00\x00\x00")} {
		w := r.tunnel("a.test:" + port)
		w.say(string(sent))
		assert.Equal(t, string(accessDenied), w.ends())
		assert.Empty(t, waitFor(t, received))
	}
	r.eventually(func() bool { return len(r.denials) == 5 })
	r.logged("egress denied", `"reason":"server_name"`, "b.test")
}

// upgraded answers as a WebSocket server does, and then echoes.
func upgraded(w http.ResponseWriter, r *http.Request) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	fmt.Fprintf(conn, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nX-Seen: %s\r\n\r\n", r.Header.Get("Authorization"))
	_, _ = io.Copy(conn, conn)
}

// Busybox's wget never asks for a tunnel, and closes its side once it has asked.
func TestAnHTTPSURLIsForwardedOverTLS(t *testing.T) {
	t.Parallel()
	secure := serve(t, hello, overTLS)
	r := start(t, onLoopback+`, allow: ["example.com:*", "a.test:*"]`, func(p *Proxy) {
		p.publicRoots = secure.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	})
	w := r.send(head(theKey, "GET", "https://example.com:"+secure.port+"/a"))
	require.NoError(t, w.CloseWrite())
	assert.Equal(t, "hello", w.reply().text())
	assert.Empty(t, secure.last().Header)
	assert.Contains(t, r.ask(theKey, "GET", "https://a.test:"+secure.port+"/").refuses(502, "upstream_failed"), "certificate")
	assert.Contains(t, r.ask(theKey, "GET", "https://b.test/").refuses(403, "not_allowed"), "b.test:443")
}
