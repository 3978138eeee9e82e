package gateway

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/harness"
)

// app is a server behind a link. Local sandboxes share loopback, so the test can be that server.
type app struct {
	caller
	path, address        string
	origin, host, cookie string
}

// newApp takes the path of a session that is open.
func (c caller) newApp(path string, handler http.HandlerFunc) *app {
	a, _ := c.linkTo(path, "", handler)
	return a
}

func (c caller) openSession() (path string) {
	s, path := c.newSession()
	s.Run("true")
	return path
}

func (a *app) see(path string, headers ...string) reply {
	a.t.Helper()
	return a.visit(a.origin+path, append(headers, "Cookie", a.cookie)...)
}

// head begins a request through the link.
func (a *app) head(method, target string, lines ...string) string {
	return strings.Join(append([]string{method + " " + target + " HTTP/1.1", "Host: " + a.host, "Cookie: " + a.cookie}, lines...), "\r\n") + "\r\n\r\n"
}

// transcript is all that a client makes of the answers to a raw request.
func transcript(conn *rawConn, request string) string {
	conn.say(request)
	method, _, _ := strings.Cut(request, " ")
	var all strings.Builder
	for in := bufio.NewReader(conn); ; {
		response, err := http.ReadResponse(in, &http.Request{Method: method})
		require.NoError(conn.t, err)
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		response.Header.Del("Date")
		response.Header.Del("Origin-Agent-Cluster")
		fmt.Fprintf(&all, "%d %v %q whole=%t %v\n", response.StatusCode, response.Header, body, err == nil, response.Trailer)
		if response.StatusCode >= http.StatusOK {
			return all.String()
		}
	}
}

func mirror(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/file":
		http.ServeContent(w, r, "a.txt", time.Unix(1e9, 0), strings.NewReader("0123456789"))
	case "/untyped":
		w.Header()["Content-Type"] = nil
		fmt.Fprint(w, "<html>")
	case "/packed":
		w.Header().Set("Content-Encoding", "gzip")
		fmt.Fprint(w, "not for the gateway to unpack")
	case "/login":
		w.Header()["Set-Cookie"] = []string{`a="1 2"; Path=/; HttpOnly`, "b=; Max-Age=0"}
		w.Header().Set("WWW-Authenticate", `Basic realm="app"`)
		w.WriteHeader(http.StatusUnauthorized)
	case "/redirect":
		w.Header().Set("Location", r.URL.RawQuery)
		w.WriteHeader(http.StatusFound)
	case "/broken":
		fmt.Fprint(w, "half")
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	case "/trailer":
		w.Header().Set("Trailer", "Sum")
		fmt.Fprint(w, "body")
		w.Header().Set("Sum", "4")
	default:
		body, _ := io.ReadAll(r.Body)
		for _, name := range []string{"Cookie", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
			r.Header.Del(name)
		}
		fmt.Fprintf(w, "%s %s%s %v %q %v", r.Method, r.Host, r.RequestURI, r.Header, body, r.Trailer)
	}
}

func TestAnAppBehindALinkBehavesAsItDoesDirectly(t *testing.T) {
	c := calling(t)
	a := c.newApp(c.openSession(), mirror)
	itself := c
	itself.base = "http://" + a.address
	for name, request := range map[string]string{
		"its own bearer token":   a.head("GET", "/", "Authorization: Bearer the-apps-own"),
		"its own password":       a.head("GET", "/", "Authorization: Basic dTpw"),
		"a challenge, cookies":   a.head("GET", "/login"),
		"empty and dot segments": a.head("GET", "//a/../b/./%2e%2E//"),
		"unescaped characters":   a.head("GET", `/a|b%2Fc/{"é"}?x=%zz;y=|`),
		"an empty query":         a.head("GET", "/a?"),
		"another method":         a.head("PROPFIND", "/", "Depth: 1", "X-Twice: a", "X-Twice: b"),
		"a GET with a body":      a.head("GET", "/", "Content-Length: 2") + "hi",
		"an empty POST":          a.head("POST", "/", "Content-Length: 0"),
		"a request's trailer":    a.head("POST", "/", "Transfer-Encoding: chunked", "Trailer: Sum") + "2\r\nhi\r\n0\r\nSum: 2\r\n\r\n",
		"an answer's trailer":    a.head("GET", "/trailer", "Te: trailers"),
		"leave to continue":      a.head("PUT", "/", "Expect: 100-continue", "Content-Length: 2") + "hi",
		"no leave to continue":   a.head("PUT", "/login", "Expect: 100-continue", "Content-Length: 2"),
		"HEAD":                   a.head("HEAD", "/file"),
		"a range":                a.head("GET", "/file", "Range: bytes=2-4"),
		"not modified":           a.head("GET", "/file", "If-Modified-Since: Tue, 01 Jan 2030 00:00:00 GMT"),
		"no content type":        a.head("GET", "/untyped"),
		"compression":            a.head("GET", "/packed", "Accept-Encoding: gzip, br"),
		"a redirect":             a.head("GET", "/redirect?../elsewhere"),
		"an answer cut short":    a.head("GET", "/broken"),
	} {
		assert.Equal(t, transcript(itself.dial(), request), transcript(c.dial(), request), name)
	}
}

func TestAnAppsOwnPathsAndAddressesLeadToIt(t *testing.T) {
	c := calling(t)
	a := c.newApp(c.openSession(), mirror)
	for _, path := range []string{"/a//b", "/fetch/https://example.com/", "/../1/a"} {
		assert.Contains(t, c.get(a.path+path).is(http.StatusOK).body, path+" ")
	}
	_, port, _ := net.SplitHostPort(a.address)
	for given, want := range map[string]string{"http://" + a.address + "/a?b": "/a?b", "http://localhost:" + port: "/", "http://localhost:" + port + "?b": "/?b"} {
		assert.Equal(t, a.origin+want, a.see("/redirect?"+given).header.Get("Location"))
		assert.Equal(t, a.path+want, c.get(a.path+"/redirect?"+given).header.Get("Location"))
	}
	assert.Equal(t, "http://localhost:1/", a.see("/redirect?http://localhost:1/").header.Get("Location"))
}

func TestAnAppLearnsOfTheClientAndNotOfTheProxyInFront(t *testing.T) {
	c, _ := callingReplica(t, "--proxies=1")
	a := c.newApp(c.openSession(), func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header["X-Forwarded-For"], r.Header["X-Forwarded-Proto"])
	})
	assert.Equal(t, "[192.0.2.7] [https]", a.see("/", "X-Forwarded-For", "192.0.2.99, 192.0.2.7", "X-Forwarded-Proto", "https").body)
}

func TestNoTokenOfLullwakesReachesAnApp(t *testing.T) {
	c := calling(t)
	a := c.newApp(c.openSession(), func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Authorization")) })
	for _, token := range []string{c.token, harness.TokenFor("rival"), c.narrowed("other").token, c.jwt(object{"tenant": "default"}).token} {
		for _, sent := range []string{"Bearer " + token, "bearer  " + token, token, "Basic " + base64.StdEncoding.EncodeToString([]byte("me:"+token))} {
			assert.Empty(t, a.see("/", "Authorization", sent).is(http.StatusOK).body)
		}
	}
	own := "Bearer " + c.jwt(object{"aud": "the-app"}).token
	assert.Equal(t, own, a.see("/", "Authorization", own).body, "the app's users log in at the same issuer")
}

func TestAnAnswerBeforeTheBodyAlwaysArrives(t *testing.T) {
	c := calling(t)
	a := c.newApp(c.openSession(), func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprint(conn, "HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno")
			conn.Close()
		}
	})
	large := bytes.Repeat([]byte("a"), 8<<20)
	for range 40 {
		assert.Equal(t, "no", c.send(c.request(http.MethodPost, a.path+"/", bytes.NewReader(large))).is(http.StatusRequestEntityTooLarge).body)
	}
	// Many clients read nothing until they have sent everything.
	assert.Contains(t, transcript(c.dial(), a.head("POST", "/", fmt.Sprint("Content-Length: ", len(large)))+string(large)), "413")

	// What is left of a body is never taken for a request.
	conn := c.dial()
	assert.Contains(t, transcript(conn, a.head("POST", "/", "Content-Length: 1000")), "413")
	assert.Zero(t, conn.awaitHangUp())
}

func TestAQuietUploadToAnAppLasts(t *testing.T) {
	c, _ := callingReplica(t, "--client-timeout=1s")
	a := c.newApp(c.openSession(), mirror)
	quiet := c.dial()
	quiet.say(a.head("POST", "/", "Content-Length: 4") + "a")
	for range 2 {
		c.dial().awaitHangUp()
	}
	assert.Contains(t, transcript(quiet, "bcd"), "abcd")
}

func TestAPageOfManyPartsLoads(t *testing.T) {
	c, _ := callingReplica(t, "--rate=10")
	// More than a session has tunnels, and than its rate allows for other requests.
	const parts, tunnels = 150, 128
	var mu sync.Mutex
	arrived, full := 0, make(chan struct{})
	a := c.newApp(c.openSession(), func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		if arrived++; arrived == tunnels {
			close(full)
		}
		mu.Unlock()
		select {
		case <-full:
		case <-r.Context().Done():
		}
	})
	var conns []*rawConn
	for range parts {
		conns = append(conns, c.dial())
		conns[len(conns)-1].say(a.head("GET", "/"))
	}
	for i := range conns {
		require.Regexp(t, "^200", transcript(conns[parts-1-i], ""))
	}
}

func TestAPageCallsAnotherPortOfItsSessionOnly(t *testing.T) {
	c := calling(t)
	path := c.openSession()
	page, stranger := c.newApp(path, mirror), c.newApp(pathOf(rand.Text()), mirror)
	api := c.newApp(path, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/allowed", r.URL.Path)
		w.Header().Set("Access-Control-Allow-Origin", "as the app says")
	})
	ask := func(method, path, from, cookie string) reply {
		return c.with("").do(method, path, "", "Host", api.host, "Cookie", cookie, "Origin", from, "Sec-Fetch-Site", "same-site",
			"Sec-Fetch-Mode", "cors", "Access-Control-Request-Method", "PUT", "Access-Control-Request-Headers", "authorization")
	}
	for _, method := range []string{http.MethodOptions, http.MethodPut} {
		assert.Equal(t, "as the app says", ask(method, "/allowed", page.origin, api.cookie).is(http.StatusOK).header.Get("Access-Control-Allow-Origin"))
		for _, from := range []string{stranger.origin, "null", page.origin + ".example.com", strings.Replace(page.origin, "http", "https", 1), page.origin + "0"} {
			assert.Empty(t, ask(method, "/", from, api.cookie).is(http.StatusForbidden).header.Get("Access-Control-Allow-Origin"), from)
		}
	}

	// A browser's preflight has no cookie, and neither it nor anything else without one reaches the app.
	preflight := ask(http.MethodOptions, "/", page.origin, "").is(http.StatusNoContent).header
	for name, want := range map[string]string{"Origin": page.origin, "Credentials": "true", "Methods": "PUT", "Headers": "authorization"} {
		assert.Equal(t, want, preflight.Get("Access-Control-Allow-"+name))
	}
	ask(http.MethodPut, "/", page.origin, page.cookie).problem(http.StatusUnauthorized, "unauthorized", "credentials")

	api.see("/allowed", "Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "image", "Referer", page.origin+"/").is(http.StatusOK)
	api.see("/", "Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "image", "Referer", stranger.origin+"/").is(http.StatusForbidden)
}

func TestALinkCanBePastedFromItsJSON(t *testing.T) {
	c := calling(t)
	_, pasted, _ := strings.Cut(c.post(pathOf("any")+"/links", `{"port":3000}`).body, `"url":"`)
	pasted, _, _ = strings.Cut(pasted, `"`)
	c.visit(pasted).is(http.StatusSeeOther)

	// If the gateway is restarted with another --ports-origin or none, it does not move in at the old one.
	u, err := url.Parse(pasted)
	require.NoError(t, err)
	label, _, _ := strings.Cut(u.Host, ".")
	c.get("/v1/token", "Host", label+".sandboxes.example.com").problem(http.StatusMisdirectedRequest, "unknown_host", label)
}
