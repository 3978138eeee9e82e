package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/lobby"
	"github.com/lullwake/lullwake/pkg/events"
)

// endless has a path for each way in which an exchange can stay open.
func endless(w http.ResponseWriter, r *http.Request) {
	switch strings.TrimPrefix(r.URL.Path, "/v1") {
	case "/socket":
		upgraded(w, r)
		return
	case "/stream":
		fmt.Fprint(w, "first")
		_ = http.NewResponseController(w).Flush()
	case "/flood":
		for block := make([]byte, 1<<16); r.Context().Err() == nil; {
			_, _ = w.Write(block)
		}
	}
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

func (r *rig) hasOpen(n int) {
	r.t.Helper()
	s := r.proxy.sessions.get(first.Address)
	r.eventually(func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.open == n
	}, "the session never had %d open", n)
}

func TestWhatIsOpenIsCut(t *testing.T) {
	t.Parallel()
	const allow = `, allow: "a.test:*"`
	for name, c := range map[string]struct {
		code   string
		change func(r *rig, egress string)
	}{
		"revoked": {"unknown_caller", func(r *rig, _ string) { r.with(func() { delete(r.callers, theKey) }) }},
		"another grant": {"unknown_caller", func(r *rig, _ string) {
			r.with(func() { r.callers[theKey] = Caller{first.Address, first.Profile, "next"} })
		}},
		"cannot tell": {"unavailable", func(r *rig, _ string) {
			r.with(func() { r.trouble = func(context.Context) error { return errors.New("down") } })
		}},
		"no answer": {"unavailable", func(r *rig, _ string) {
			r.with(func() { r.trouble = func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() } })
		}},
		"unlisted": {"not_allowed", func(r *rig, egress string) {
			r.reconfigure(strings.NewReplacer("a.test", "b.test", "/v1", "/v2").Replace(egress), "")
		}},
		"range dropped": {"address_refused", func(r *rig, egress string) {
			r.reconfigure(strings.Replace(egress, "127.0.0.0/8", "127.0.0.2", 1), "")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			secure, plain := serve(t, endless, overHTTP2), serve(t, endless, plainHTTP)
			r, url := startRoute(t, secure, ""), "http://a.test:"+plain.port
			r.reconfigure(secure.route("")+allow, "")
			tunnel := r.tunnel("a.test:" + listen(t, echo))
			socket := r.send(head(theKey, "GET", url+"/socket", "Connection: Upgrade", "Upgrade: websocket"))
			require.Equal(t, http.StatusSwitchingProtocols, socket.reply().StatusCode)
			stream := r.ask("", "GET", api+"/stream")
			hears(t, stream.Body, "first")
			unanswered := r.send(head("", "GET", api+"/wait"))
			upload := r.send(head(theKey, "PUT", url+"/wait", "Content-Length: 10") + "half")
			r.send(head(theKey, "GET", url+"/flood")) // and never read

			// A change that takes nothing away cuts nothing.
			r.reconfigure(secure.route("")+allow+", maxConnections: 99", "")
			r.hasOpen(6)
			tunnel.say("still")
			tunnel.hears("still")

			c.change(r, secure.route("")+allow)
			r.hasOpen(0)
			assert.Empty(t, tunnel.ends()+socket.ends())
			_, err := io.ReadAll(stream.Body)
			assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
			assert.Equal(t, c.code, unanswered.reply().Header.Get(reasonHeader))
			assert.Contains(t, upload.ends(), c.code)
			r.with(func() { assert.Equal(t, 6, strings.Count(r.log.String(), "egress cut"), r.log.String()) })
		})
	}
}

func TestStoppingCutsTunnels(t *testing.T) {
	t.Parallel()
	r := start(t, anyPortOfA)
	tunnel := r.tunnel("a.test:" + listen(t, echo))
	r.stop()
	assert.Empty(t, tunnel.ends())
}

func TestASessionHasOnlySoManyConnections(t *testing.T) {
	t.Parallel()
	r, target := start(t, ""), "a.test:"+listen(t, echo)
	r.reconfigure(anyPortOfA+", maxConnections: 2", anyPortOfA+", maxConnections: 1")
	r.tunnel(target)
	last := r.tunnel(target)
	r.proxy.sessions.sweep(time.Now())
	r.ask(theKey, "CONNECT", target).refuses(429, "too_many_connections")
	r.ask(theKey, "GET", "http://"+target).refuses(429, "too_many_connections")
	r.send(head(otherKey, "CONNECT", target)).hears("HTTP/1.1 200")

	last.Close()
	r.hasOpen(1)
	r.tunnel(target)
}

func TestQuietSessionsAreForgotten(t *testing.T) {
	t.Parallel()
	all := sessions{known: map[events.Address]*session{}}
	before := time.Now().Add(-time.Second)
	all.get(first.Address)
	all.sweep(before)
	assert.Len(t, all.known, 1)
	all.sweep(time.Now())
	assert.Empty(t, all.known)
}

func TestUnusedConnectionsAreBounded(t *testing.T) {
	t.Parallel()
	r := start(t, anyPortOfA, func(p *Proxy) { p.limits.lobby, p.limits.header = 2*lobby.BaseSize, time.Hour })
	target := "a.test:" + listen(t, echo)
	inUse, oldest := r.tunnel(target), r.send("")
	r.send("")
	r.send("")
	assert.Empty(t, oldest.ends())

	inUse.say("still here")
	inUse.hears("still here")
	r.tunnel(target)
}

func TestHeadersAreBounded(t *testing.T) {
	t.Parallel()
	assert.Equal(t, http.StatusRequestHeaderFieldsTooLarge, start(t, "").ask(theKey, "GET", "/", "X: "+strings.Repeat("x", 2*maxHeaderSize)).StatusCode)
	r := start(t, "", func(p *Proxy) { p.limits.header = 50 * time.Millisecond })
	assert.Empty(t, r.send("GET / HTTP/1.1\r\n").ends())
}

func TestSlowClientsAreCutButSilenceIsNot(t *testing.T) {
	t.Parallel()
	r := start(t, anyPortOfA, func(p *Proxy) { p.limits.stall = 500 * time.Millisecond })
	host := "a.test:" + serve(t, endless, plainHTTP).port
	quiet := r.tunnel("a.test:" + listen(t, echo))
	hears(t, r.ask(theKey, "GET", "http://"+host+"/stream").Body, "first")

	upload := r.send(head(theKey, "PUT", "http://"+host+"/wait", "Content-Length: 10") + "half")
	r.send(head(theKey, "GET", "http://"+host+"/flood"))
	r.tunnel(host).say(head("", "GET", "/flood"))
	r.tunnel(host).say("\x16\x03\x01")
	require.NoError(t, r.tunnel("a.test:"+listen(t, func(*net.TCPConn) { <-t.Context().Done() })).CloseWrite())

	upload.reply().refuses(408, "stalled")
	r.eventually(func() bool { return strings.Count(r.log.String(), `"reason":"stalled"`) == 5 })
	r.hasOpen(2)
	quiet.say("x")
	quiet.hears("x")
}

func TestABodyThatNeverComesHoldsNoConnection(t *testing.T) {
	t.Parallel()
	r := start(t, anyPortOfA)
	early := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close")
		http.Error(w, "too large", http.StatusRequestEntityTooLarge)
	}, plainHTTP)
	refused := r.send(head("", "PUT", "http://a.test:"+early.port, "Content-Length: 10"))
	answered := r.send(head(theKey, "PUT", "http://a.test:"+early.port, "Content-Length: 10"))
	assert.Contains(t, refused.ends(), "unknown_caller")
	assert.Contains(t, answered.ends(), "too large")
}

func TestEveryDenialIsReportedOrCounted(t *testing.T) {
	t.Parallel()
	const gap, denials = 200 * time.Millisecond, 100
	r, began := start(t, "", func(p *Proxy) { p.limits.denialGap = gap }), time.Now()
	r.with(func() { r.unheard = errors.New("no stream") })
	r.ask(theKey, "CONNECT", "a.test:1").refuses(403, "not_allowed")
	r.logged("could not publish a denial")
	r.with(func() { r.unheard = nil })
	for port := 2; port <= denials; port++ {
		r.ask(theKey, "CONNECT", fmt.Sprint("a.test:", port)).refuses(403, "not_allowed")
	}
	r.eventually(func() bool {
		return len(r.denials) > 0 && r.denials[len(r.denials)-1].Target == fmt.Sprint("a.test:", denials)
	})
	r.with(func() {
		counted := 0
		for _, denied := range r.denials {
			counted += 1 + denied.Omitted
		}
		assert.Equal(t, denials, counted)
		assert.LessOrEqual(t, len(r.denials), denialBurst+int(time.Since(began)/gap))
		assert.Equal(t, denials, strings.Count(r.log.String(), "egress denied"))
	})
}

func TestAnAbandonedHTTPSRequestGivesUpItsPlace(t *testing.T) {
	t.Parallel()
	silent := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, overTLS)
	r := start(t, onLoopback+`, allow: "example.com:*"`, func(p *Proxy) {
		p.publicRoots, p.limits.stall = silent.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs, 100*time.Millisecond
	})
	w := r.send(head(theKey, "GET", "https://example.com:"+silent.port+"/"))
	require.NoError(t, w.CloseWrite())
	w.reply().refuses(408, "stalled")
}
