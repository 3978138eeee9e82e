package proxy

import (
	"compress/gzip"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const api = "/keys/" + theKey + "/routes/api"

func TestARouteSwapsTheCallersCredentialsForTheSecret(t *testing.T) {
	t.Parallel()
	for keys, want := range map[string][2]string{
		"":                {"Authorization", "Bearer " + theSecret},
		"scheme: token":   {"Authorization", "token " + theSecret},
		"header: x-token": {"X-Token", theSecret},
		"username: robot": {"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte("robot:"+theSecret))},
	} {
		upstream := serve(t, hello, overTLS)
		r := startRoute(t, upstream, keys)
		assert.Equal(t, "hello", r.ask(theKey, "GET", api+"/a%2Fb/c...d?QUERY=..", "X-Kept: yes", "Accept-Encoding: br, gzip",
			"Authorization: mine", "X-Api-Key: mine", "Cookie: mine", want[0]+": mine", strings.ReplaceAll(want[0], "-", "_")+": mine",
			"Connection: "+want[0], "X-Base: http://proxy"+api, "X-HTTP-Method-Override: TRACE", "X-Original-URL: /admin", "X-Forwarded-Prefix: /x").text())
		got := upstream.last()
		assert.Equal(t, "example.com:"+upstream.port+" /v1/a%2Fb/c...d?QUERY=..", got.Host+" "+got.RequestURI)
		assert.Equal(t, http.Header{want[0]: {want[1]}, "X-Kept": {"yes"}, "Accept-Encoding": {"gzip"}}, got.Header)
		r.logged("egress allowed", `"route":"api"`, `"session":"one"`)

		assert.Equal(t, "hello", r.ask(theKey, "GET", "/routes/api").text())
		assert.Equal(t, "/v1", upstream.last().RequestURI)
		r.ask(otherKey, "GET", "/routes/api").refuses(403, "unknown_route")
		r.ask(theKey, "CONNECT", "example.com:"+upstream.port).refuses(403, "not_allowed")
	}
}

func TestARouteServesAClientThatIgnoresNoProxy(t *testing.T) {
	t.Parallel()
	upstream, site := serve(t, hello, overTLS), serve(t, hello, plainHTTP)
	r := startRoute(t, upstream, "")
	r.reconfigure(upstream.route("")+`, allow: "a.test:*"`, "")
	assert.Equal(t, "hello", r.ask(theKey, "GET", "http://"+r.address+api+"/x").text())
	assert.Equal(t, "/v1/x", upstream.last().RequestURI)
	r.ask(otherKey, "GET", "http://"+r.address+api).refuses(403, "not_allowed")
	assert.Contains(t, r.ask(theKey, "GET", "http://b.test:1/routes/bus").refuses(403, "not_allowed"), "b.test:1")

	assert.Equal(t, "hello", r.ask(theKey, "GET", "http://a.test:"+site.port+"/routes/api").text())
	assert.Empty(t, site.last().Header, "an allowed host got something of the route's")
}

func TestTheSecretIsTheFirstFileThatExistsNow(t *testing.T) {
	t.Parallel()
	upstream := serve(t, hello, overTLS)
	r := startRoute(t, upstream, "")
	r.reconfigure(upstream.route(""), upstream.route(""))
	sent := func(key string) string {
		require.Equal(t, "hello", r.ask(key, "GET", "/routes/api").text())
		return strings.TrimPrefix(upstream.last().Header.Get("Authorization"), "Bearer ")
	}
	for i, file := range []string{"secret", "secret", "secrets/acme.all", "secrets/acme/one"} {
		r.write(file, fmt.Sprint("SECRET", i))
		assert.Equal(t, fmt.Sprint("SECRET", i), sent(theKey))
	}
	assert.Equal(t, "SECRET1", sent(otherKey))

	for _, unusable := range []string{"\n", "SECRET\nX-More: 1", strings.Repeat("SECRET", maxSecretSize)} {
		r.write("secrets/acme/one", unusable)
		assert.NotContains(t, r.ask(theKey, "GET", api).refuses(403, "no_secret"), r.dir)
	}
	require.NoError(t, os.Remove(filepath.Join(r.dir, "secret")))
	r.ask(otherKey, "GET", "/routes/api").refuses(403, "no_secret")
	r.logged("egress denied", `"tenant":"beta"`, "beta.all")
	_, requests := upstream.seen()
	assert.Len(t, requests, 5)
}

func TestNoRequestLeavesTheRoute(t *testing.T) {
	t.Parallel()
	upstream := serve(t, hello, overTLS)
	r := startRoute(t, upstream, "")
	for _, path := range []string{
		"/..", "/../admin", "/a/../../admin", "/./a", "/%2e%2e/a", "/.%2E/a", "/..%2fa", "/a%2f..%2f..%2fa", `/..\a`, "/%5c..%5ca", "/..;x/a", "/..%20/a", "/..%3fa",
		"/%252e%252e/a", "/%25%32%65%25%32%65/a", "/%25zz/%252e%252e/a", "/%252525252525252e", "/%25u002e%25u002e/a",
		"/%c0%ae%c0%ae/a", "/%ef%bc%8e%ef%bc%8e/a", "/.%09./a", "/..%00/a", "/a%0d%0aX:1",
	} {
		r.ask("", "GET", api+path).refuses(400, "bad_request")
	}
	for _, method := range []string{"TRACE", "trace", "TRACK"} {
		r.ask("", method, api).refuses(400, "bad_request")
	}
	for _, path := range []string{"-admin", ".git", "@b.test/", "%2f..%2fa"} {
		r.ask("", "GET", api+path).refuses(403, "unknown_route")
	}
	connections, _ := upstream.seen()
	assert.Zero(t, connections)

	for _, path := range []string{"/", "//b.test/", "/.well-known/a..b/c.", "/100%25", "/@scope%2fname", "/caf%C3%A9%20x", "/m:generate"} {
		assert.Equal(t, "hello", r.ask("", "GET", api+path).text())
		assert.Equal(t, "/v1"+path, upstream.last().RequestURI)
	}
}

func TestARouteNeedsATrustedUpstream(t *testing.T) {
	t.Parallel()
	upstream := serve(t, hello, overTLS)
	r := startRoute(t, upstream, "")
	r.reconfigure(upstream.route(""), strings.Replace(upstream.route(""), "example.com", "a.test", 1))
	assert.Equal(t, "hello", r.ask("", "GET", api).text())
	assert.Contains(t, r.ask(otherKey, "GET", "/routes/api").refuses(502, "upstream_failed"), "does not trust the certificate")

	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	unrelated, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	require.NoError(t, err)
	r.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: unrelated})))
	assert.Contains(t, r.ask("", "GET", api).refuses(502, "upstream_failed"), "does not trust the certificate")
	r.write("ca.pem", "")
	assert.Contains(t, r.ask("", "GET", api).refuses(503, "unavailable"), "caFile")
	_, requests := upstream.seen()
	assert.Len(t, requests, 1)
}

func TestARedirectIsLeftToTheClient(t *testing.T) {
	t.Parallel()
	elsewhere := serve(t, hello, overTLS)
	upstream := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", r.URL.Query().Get("to"))
		w.WriteHeader(http.StatusTemporaryRedirect)
	}, overTLS)
	r, own := startRoute(t, upstream, ""), "https://example.com:"+upstream.port
	for to, want := range map[string]string{
		own + "/v1/b?c=d": api + "/b?c=d", "/v1": api, "b": api + "/b",
		"/v1x": own + "/v1x", "../admin": own + "/admin", "http" + own[5:] + "/v1": "http" + own[5:] + "/v1",
		elsewhere.URL + "/v1/b":                            elsewhere.URL + "/v1/b",
		elsewhere.URL + "?t=" + url.QueryEscape(theSecret): elsewhere.URL + "?t=[secret]",
	} {
		answer := r.ask("", "GET", api+"/a?to="+url.QueryEscape(to))
		assert.Equal(t, "307 "+want, fmt.Sprint(answer.StatusCode, " ", answer.Header.Get("Location")))
	}
	connections, _ := elsewhere.seen()
	assert.Zero(t, connections)
}

func TestAnUpstreamThatQuotesTheSecretIsMasked(t *testing.T) {
	t.Parallel()
	upstream := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		quote := r.Header.Get("Authorization") + " " + password
		w.Header().Set("X-Seen", quote)
		w.Header().Set("Set-Cookie", "login=SECRET")
		w.Header().Set(reasonHeader, "SECRET")
		switch r.URL.Path {
		case "/v1/interim":
			w.Header().Del(reasonHeader)
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set(http.TrailerPrefix+"X-Last", quote)
		case "/v1/error":
			http.Error(w, quote+" "+strings.ReplaceAll(password, "/", `\/`), http.StatusUnauthorized)
		case "/v1/gzip":
			w.Header().Set("Content-Encoding", "gzip")
			w.WriteHeader(http.StatusBadRequest)
			zipped := gzip.NewWriter(w)
			fmt.Fprint(zipped, quote)
			zipped.Close()
		case "/v1/brotli":
			w.Header().Set("Content-Encoding", "br")
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, "SECRET")
		case "/v1/long":
			http.Error(w, strings.Repeat(" ", maxErrorSize-len(quote)+2)+quote, http.StatusBadRequest)
		case "/v1/garbled":
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(conn, password, "\r\n\r\n")
			conn.Close()
		case "/v1/socket":
			upgraded(w, r)
		}
	}, overTLS)
	r := startRoute(t, upstream, "username: robot")
	for path, want := range map[string]string{
		"interim": "X-Last: Basic [secret]", "error": "[secret] [secret]\n", "gzip": "\r\n\r\nBasic [secret]",
		"brotli": "left out", "long": "left out", "garbled": "no answer that the proxy could read",
	} {
		all := r.send(head("", "GET", api+"/"+path, "Connection: close")).ends()
		assert.Contains(t, all, want)
		assert.NotContains(t, all, "SECRET")
		assert.NotContains(t, all, base64.RawStdEncoding.EncodeToString([]byte("robot:"+theSecret)))
	}
	socket := r.send(head("", "GET", api+"/socket", "Connection: Upgrade", "Upgrade: websocket"))
	assert.Contains(t, socket.reply().Header.Get("X-Seen"), "Basic [secret]")
	socket.say("ping")
	socket.hears("ping")
}

// lockstep sends back each part of a body as it comes.
func lockstep(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	if r.ContentLength > 0 {
		w.Header().Set("Content-Length", fmt.Sprint(r.ContentLength))
	}
	for buffer := make([]byte, 100); control.Flush() == nil; {
		n, err := r.Body.Read(buffer)
		if _, _ = w.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func TestARouteHoldsNothingBackInEitherDirection(t *testing.T) {
	t.Parallel()
	const event = "data: x\n\n"
	for _, protocol := range []func(*httptest.Server){overTLS, overHTTP2} {
		r := startRoute(t, serve(t, lockstep, protocol), "")
		for _, framing := range []struct{ header, part, end string }{
			{"Transfer-Encoding: chunked", "9\r\n" + event + "\r\n", "0\r\n\r\n"},
			{"Content-Length: 27", event, ""},
		} {
			w := r.send(head("", "POST", api, framing.header))
			answer := w.reply()
			for range 3 {
				w.say(framing.part)
				hears(t, answer.Body, event)
			}
			w.say(framing.end)
			assert.Empty(t, answer.text())
		}
	}
}

func TestAClientThatWaitsToContinueIsToldTo(t *testing.T) {
	t.Parallel()
	r := startRoute(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "got %s", body)
	}, overTLS), "")
	w := r.send("")
	for range 2 {
		w.say(head("", "PUT", api, "Expect: 100-continue", "Content-Length: 2"))
		assert.Equal(t, http.StatusContinue, w.reply().StatusCode)
		w.say("ok")
		assert.Equal(t, "got ok", w.reply().text())
	}
}

func TestTheRoutesOwnHostTakesTheKeyAsAnyHostDoes(t *testing.T) {
	t.Parallel()
	upstream := serve(t, hello, overTLS)
	r := startRoute(t, upstream, "")
	r.reconfigure(upstream.route("")+`, allow: "*", maxConnections: 1`, "")
	const page = "http://lullwake.internal/routes/api/a"
	r.ask("", "GET", page).refuses(407, "unknown_caller")
	r.ask("", "CONNECT", "lullwake.internal:80").refuses(407, "unknown_caller")
	r.ask(otherKey, "GET", page).refuses(403, "unknown_route")
	r.ask(theKey, "GET", "http://lullwake.internal/").refuses(403, "unknown_route")

	// Node asks for a tunnel, and has no key to send inside it.
	w := r.send(head(theKey, "CONNECT", "lullwake.internal:80") + head("", "GET", "/routes/api/early"))
	w.hears(established)
	assert.Equal(t, "hello", w.reply().text())
	w.say(head(theKey, "GET", page))
	assert.Equal(t, "hello", w.reply().text())
	assert.Equal(t, "/v1/a Bearer "+theSecret, upstream.last().RequestURI+" "+upstream.last().Header.Get("Authorization"))
	r.with(func() {
		assert.NotContains(t, r.lookups, "lullwake.internal.")
		delete(r.callers, theKey)
	})
	w.say(head("", "GET", "/routes/api/a"))
	w.reply().refuses(401, "unknown_caller")
}

func TestASessionsNameDoesNotGetItAnotherProfilesSecret(t *testing.T) {
	t.Parallel()
	upstream := serve(t, hello, overTLS)
	r := startRoute(t, upstream, "")
	r.write("secrets/acme/one", "not for acme")
	changed := r.proxy.options.Catalog.Changed()
	r.write("profiles.yaml", fmt.Sprintf(`{tenants: {acme: {profiles: default}}, profiles: {default: {egress: {%s}},
  admin: {egress: {routes: {db: {upstream: "https://db.test", variable: DB, secretFile: "secrets/{tenant}/one"}}}}}}`, upstream.route("")))
	waitFor(t, changed)
	assert.Equal(t, "hello", r.ask("", "GET", api).text())
	assert.Equal(t, "Bearer "+theSecret, upstream.last().Header.Get("Authorization"))
}
