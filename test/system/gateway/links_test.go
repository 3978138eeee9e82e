package gateway

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	devports "github.com/lullwake/lullwake/internal/dev/ports"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

// linkTo is newApp with more in the request for its link.
func (c caller) linkTo(path, more string, handler http.HandlerFunc) (*app, reply) {
	server := httptest.NewServer(handler)
	c.t.Cleanup(server.Close)
	port := server.Listener.Addr().(*net.TCPAddr).Port
	link := c.post(path+"/links", fmt.Sprintf(`{"port":%d%s}`, port, more)).is(http.StatusOK)
	origin := link.field("origin")
	return &app{c, fmt.Sprintf("%s/ports/%d", path, port), server.Listener.Addr().String(), origin, strings.TrimPrefix(origin, "http://"), c.enter(link)}, link
}

func (c caller) linkNames(path string) (names []string) {
	var listed struct{ Links []struct{ Name string } }
	c.get(path + "/links").is(http.StatusOK).into(&listed)
	for _, link := range listed.Links {
		names = append(names, link.Name)
	}
	return names
}

// lingering answers /stream and /socket with what never ends.
func lingering(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/stream":
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	case "/socket":
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			_, _ = io.Copy(io.Discard, conn)
			conn.Close()
		}
	}
}

func TestALastingLinkIsRevokedAtEveryReplica(t *testing.T) {
	replica, _ := callingReplica(t)
	c := callerOf(t, replica.stack)
	path := c.openSession()
	a, link := c.linkTo(path, `,"lasting":true,"name":"review"`, lingering)
	kept, _ := c.linkTo(path, `,"lasting":true,"name":"kept"`, lingering)
	assert.Empty(t, link.field("expiresAt"))
	assert.Equal(t, []string{"review", "kept"}, replica.linkNames(path))
	assert.NotContains(t, c.get(path+"/links").body, "ticket")

	// Its id is sealed in, and cannot be taken out or changed for another's.
	id := link.field("id")
	_, otherID, _ := strings.Cut(kept.cookie, "~link=")
	for _, changed := range []string{"", otherID} {
		c.visit(strings.Replace(link.field("url"), id, changed, 1)).problem(http.StatusUnauthorized, "unauthorized", "no good")
		c.visit(a.origin, "Cookie", strings.Replace(a.cookie, id, changed, 1)).is(http.StatusUnauthorized)
	}

	var open []*rawConn
	for request, status := range map[string]string{a.head("GET", "/stream"): "200", a.head("GET", "/socket", "Connection: Upgrade", "Upgrade: websocket"): "101"} {
		conn := c.dial()
		conn.say(request)
		first, err := bufio.NewReader(conn).ReadString('\n')
		require.NoError(t, err)
		require.Contains(t, first, status)
		open = append(open, conn)
	}
	replica.remove(path + "/links/" + id).is(http.StatusNoContent)
	a.see("/").problem(http.StatusUnauthorized, "unauthorized", "revoked")
	c.visit(link.field("url")).problem(http.StatusUnauthorized, "unauthorized", "revoked")
	for _, conn := range open {
		conn.awaitHangUp()
	}
	kept.see("/").is(http.StatusOK)
	assert.Equal(t, []string{"kept"}, c.linkNames(path))
	c.remove(path+"/links/"+id).problem(http.StatusNotFound, "not_found", id)
}

func TestALastingLinkOutlastsSleepAndNotItsSession(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	const request = `{"port":3000,"lasting":true}`
	c.post(path+"/links", request).problem(http.StatusNotFound, "no_session", s.Session)
	c.post(path+"/exec?wait=0", command("true")).is(http.StatusAccepted)
	a, link := c.linkTo(path, `,"lasting":true`, mirror)
	undisturbed := asleep(t, s)
	assert.Len(t, c.linkNames(path), 1)
	undisturbed()
	a.see("/").is(http.StatusOK)

	s.OK(s.Send(&events.SessionClose{}))
	c.post(path+"/links", request).problem(http.StatusGone, "session_closed", s.Session)
	a.see("/").problem(http.StatusUnauthorized, "unauthorized", "closed")
	s.OK(s.Send(&events.SessionOpen{}))
	assert.Empty(t, c.linkNames(path))
	c.post(path+"/links", request).is(http.StatusOK)
	a.see("/").problem(http.StatusUnauthorized, "unauthorized", "closed")
	c.visit(link.field("url")).is(http.StatusUnauthorized)
}

func TestALastingLinkEndsWithItsTTLOrItsToken(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	s.Run("true")
	narrowed := c.narrowed(s.Session)
	for _, more := range []string{"", `,"ttl":"90d"`} {
		assert.Equal(t, narrowed.get("/v1/token").field("expiresAt"), narrowed.post(path+"/links", `{"port":1,"lasting":true`+more+`}`).field("expiresAt"))
	}
	end, err := time.Parse(time.RFC3339, c.post(path+"/links", `{"port":1,"lasting":true,"ttl":"90d"}`).field("expiresAt"))
	require.NoError(t, err)
	assert.WithinDuration(t, time.Now().Add(90*24*time.Hour), end, time.Hour)

	brief := c.post(path+"/links", `{"port":1,"lasting":true,"ttl":1}`).is(http.StatusOK)
	s.Await("the link's end", func() bool { return len(c.linkNames(path)) == 3 })
	c.visit(brief.field("url")).problem(http.StatusUnauthorized, "unauthorized", "expired")

	for more, cause := range map[string]string{
		`"lasting":true,"ttl":0`: "at least 1s", `"name":"a"`: "only a lasting link", `"lasting":true,"name":"a\nb"`: "one line", `"lasting":"yes"`: "lasting",
	} {
		c.post(path+"/links", `{"port":1,`+more+`}`).problem(http.StatusBadRequest, "bad_request", cause)
	}
	c.post(path+"/links", `{"port":"1"}`).problem(http.StatusBadRequest, "bad_request", "port cannot be this string")
}

func TestLinksThatAreMadeAtOnceAreAllKept(t *testing.T) {
	c := calling(t)
	path := c.openSession()
	var making sync.WaitGroup
	for range 4 {
		making.Go(func() {
			for range 25 {
				assert.Equal(t, http.StatusOK, c.post(path+"/links", `{"port":1,"lasting":true}`).status)
			}
		})
	}
	making.Wait()
	assert.Len(t, c.linkNames(path), 100)
	c.post(path+"/links", `{"port":1,"lasting":true}`).problem(http.StatusConflict, "conflict", "revoke one")
}

func TestAnAppCanBeToldThatItIsOnLocalhost(t *testing.T) {
	c := calling(t)
	a, _ := c.linkTo(c.openSession(), `,"localhost":true`, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.Host, r.Header.Get("Origin"), r.Referer(), r.Header["X-Forwarded-Host"])
	})
	_, port, _ := net.SplitHostPort(a.address)
	assert.Equal(t, fmt.Sprintf("localhost:%s http://localhost:%[1]s http://localhost:%[1]s/a []\n", port), a.see("/", "Origin", a.origin, "Referer", a.origin+"/a").body)
}

func TestOnlyTheOperatorsOriginsFrameAPort(t *testing.T) {
	const product = "https://app.example.com"
	c, _ := callingReplica(t, "--frame-origins="+product)
	a, link := c.linkTo(c.openSession(), "", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Frame-Options", "DENY")
		w.Header().Set("Content-Security-Policy", "img-src 'self'; Frame-Ancestors 'none'")
		w.Header().Set("Set-Cookie", "samesite=1; samesite=strict; Domain=example.com; HttpOnly")
	})
	assert.Equal(t, "DENY", a.see("/").header.Get("X-Frame-Options"), "outside a frame the app's word stands")

	framing := func(site, from string) []string {
		return []string{"Sec-Fetch-Mode", "navigate", "Sec-Fetch-Dest", "iframe", "Sec-Fetch-Site", site, "Referer", from}
	}
	cookie := c.visit(link.field("url"), framing("cross-site", product+"/")...).is(http.StatusSeeOther).header.Get("Set-Cookie")
	assert.Contains(t, cookie, "HttpOnly; Secure; SameSite=None; Partitioned")
	a.cookie, _, _ = strings.Cut(cookie, ";")
	for _, from := range []string{product + "/chat", ""} {
		header := a.see("/", framing("cross-site", from)...).is(http.StatusOK).header
		assert.Equal(t, []string{"frame-ancestors 'self' " + product, "img-src 'self'"}, header["Content-Security-Policy"])
		assert.Empty(t, header["X-Frame-Options"])
		assert.Equal(t, "samesite=1; HttpOnly; SameSite=None; Secure; Partitioned", header.Get("Set-Cookie"))
	}
	for _, headers := range [][]string{framing("cross-site", product+".example.net/"), framing("same-site", "")} {
		a.see("/", headers...).problem(http.StatusForbidden, "forbidden", "--frame-origins")
	}
	a.see("/", "Sec-Fetch-Site", "cross-site", "Origin", product).problem(http.StatusForbidden, "forbidden", "nothing more")

	a.caller = callerOf(t, c.stack)
	a.see("/", framing("cross-site", "")...).problem(http.StatusForbidden, "forbidden", "--frame-origins")
}

func TestAPersonIsToldInAPageWhatIsWrong(t *testing.T) {
	c := calling(t)
	unused, err := devports.Reserve(0)
	require.NoError(t, err)
	defer unused.Close()
	link := c.post(c.openSession()+"/links", fmt.Sprintf(`{"port":%d}`, unused.Port(0)))
	page := c.visit(link.field("origin"), "Cookie", c.enter(link), "Accept", "text/html,*/*").is(http.StatusBadGateway)
	assert.Equal(t, "text/html; charset=utf-8", page.header.Get("Content-Type"))
	assert.Contains(t, page.body, fmt.Sprintf("port %d took no connection within 500ms", unused.Port(0)))
	assert.Contains(t, page.body, "Trying again")

	page = c.visit(link.field("origin"), "Accept", "text/html").is(http.StatusUnauthorized)
	assert.Contains(t, page.body, "<h1>This page needs a new link")
	assert.NotContains(t, page.body, "Trying again")
}

// A link is checked before its request waits for the session, which may be another by the end.
func TestAPortOfOneLifeIsNotReachedInTheNext(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	s.Run("true")
	port := int(netip.MustParseAddrPort(c.newApp(path, mirror).address).Port())
	tenant, err := client.Connect(c.stack.NATSURL, s.Tenant)
	require.NoError(t, err)
	defer tenant.Close()
	status, err := tenant.Session(s.Session).Status(t.Context())
	require.NoError(t, err)
	first := tenant.Session(s.Session).Pinned(status.OpenedAt)
	conn, err := first.Dial(t.Context(), port)
	require.NoError(t, err)
	conn.Close()

	s.OK(s.Send(&events.SessionClose{}))
	s.OK(s.Send(&events.SessionOpen{}))
	_, err = first.Dial(t.Context(), port)
	assert.ErrorIs(t, err, client.ErrSessionClosed)
}
