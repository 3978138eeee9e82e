package sessions

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/dev/ports"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

const tunnelProfiles = `
profiles:
  default: {}
  reopening: {reopen: true}
  sealed: {tools: {ports: deny, terminals: deny, write: deny}}
  site:
    servers:
      site: {command: 'until [ -e port ]; do sleep 0.05; done; sleep 0.5; exec ./site $(cat port)'}
`

var tunnelStack = harness.Share(harness.WithConfig(tunnelProfiles), harness.WithGateway())

// siteProgram is built for the sandbox, whose image has no server that speaks WebSocket.
var siteProgram = sandboxProgram("site")

// visitor reaches into a session through the Go client and the gateway.
type visitor struct {
	*probe
	ctx     context.Context
	session *client.Session
	// web and mirror are the site's ports, and vacant is one that nothing has.
	web, mirror, vacant int
}

func newVisitor(t *testing.T, stack *harness.Stack) *visitor {
	// Local sandboxes share the machine's loopback.
	block, err := ports.Reserve(0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = block.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), 3*harness.Patience)
	t.Cleanup(cancel)
	p := newProbe(t, stack)
	return &visitor{
		probe: p, ctx: ctx, session: p.client().Session(p.Session.Session),
		web: block.Port(0), mirror: block.Port(1), vacant: block.Port(2),
	}
}

func visiting(t *testing.T) *visitor {
	t.Parallel()
	return newVisitor(t, tunnelStack.Stack(t))
}

// withSite opens the session with testdata/site as its server.
func (v *visitor) withSite() *visitor {
	v.t.Helper()
	program, err := siteProgram()
	require.NoError(v.t, err)
	v.OK(v.Send(&events.SessionOpen{Profile: "site"}))
	require.NoError(v.t, v.session.WriteFile(v.ctx, events.FileWrite{Path: "site"}, bytes.NewReader(program)))
	v.Run(fmt.Sprintf("chmod +x site && echo %d > p && mv p port", v.web))
	v.Await("the site", func() bool {
		conn, err := v.session.Dial(v.ctx, v.web)
		return err == nil && conn.Close() == nil
	})
	return v
}

func (v *visitor) dial(port int) *client.Conn {
	v.t.Helper()
	conn, err := v.session.Dial(v.ctx, port)
	require.NoError(v.t, err)
	v.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(v.t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	return conn
}

// mirrored sends bytes to the mirror, and returns what came back.
func mirrored(conn *client.Conn, data []byte) ([]byte, error) {
	if _, err := conn.Write(data); err != nil {
		return nil, err
	}
	if err := conn.CloseWrite(); err != nil {
		return nil, err
	}
	return io.ReadAll(conn)
}

func (v *visitor) url(port int, path string) string {
	return fmt.Sprintf("%s/v1/sessions/%s/ports/%d%s", v.stack.HTTPURL, v.Session.Session, port, path)
}

func (v *visitor) credentials() http.Header {
	return http.Header{"Authorization": {"Bearer " + v.stack.Token}}
}

func (v *visitor) request(method, url string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(v.ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	request.Header = v.credentials()
	return http.DefaultClient.Do(request)
}

func (v *visitor) get(port int, path string) string {
	return pageOf(v.request(http.MethodGet, v.url(port, path), nil))
}

// pageOf returns the status and body, or the error, as one text.
func pageOf(response *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}

func requireSocketEchoes(t *testing.T, socket *websocket.Conn) {
	t.Helper()
	require.NoError(t, socket.SetReadDeadline(time.Now().Add(2*harness.Patience)))
	require.NoError(t, socket.WriteMessage(websocket.TextMessage, []byte("ping")))
	_, message, err := socket.ReadMessage()
	require.NoError(t, err)
	require.Equal(t, "ping", string(message))
}

func (v *visitor) requireNeverSlept() {
	v.t.Helper()
	require.Equal(v.t, "starting awake", v.states())
}

// shortIdle is an idle timeout that a busy tunnel must outlast on a loaded machine.
const shortIdle = 3 * time.Second

func TestPortsCarryBytesExactlyWhileACommandRuns(t *testing.T) {
	v := visiting(t).withSite()
	v.block()
	data := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)

	// This one's answer is never read.
	stalled := v.dial(v.mirror)
	_, err := stalled.Write(data)
	require.NoError(t, err)
	require.NoError(t, stalled.CloseWrite())
	var all sync.WaitGroup
	for i := range 4 {
		conn := v.dial(v.mirror)
		all.Go(func() {
			got, err := mirrored(conn, data[i:])
			assert.NoError(t, err)
			assert.True(t, bytes.Equal(data[i:], got), "%d bytes came back", len(got))
		})
	}
	all.Wait()

	response, err := v.request(http.MethodGet, v.url(v.web, "/a%2Fb/?q=1;2"), nil)
	require.NoError(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Contains(t, string(page), "GET /a%2Fb/?q=1;2\n")
	assert.NotContains(t, string(page), v.stack.Token)
	assert.Equal(t, []string{"sandbox"}, response.Header.Values("Content-Security-Policy"))

	// Each event has to arrive before the next part of the request is sent.
	body, words := io.Pipe()
	defer words.Close()
	response, err = v.request(http.MethodPost, v.url(v.web, "/stream"), body)
	require.NoError(t, err)
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	for _, word := range []string{"one", "two"} {
		fmt.Fprintln(words, word)
		require.True(t, lines.Scan())
		require.Equal(t, "data: "+word, lines.Text())
		require.True(t, lines.Scan())
	}
}

func TestPortsWakeASessionAndKeepItAwakeOnlyInUse(t *testing.T) {
	v := visiting(t).withSite()
	socket, response, err := websocket.DefaultDialer.DialContext(v.ctx, "ws"+strings.TrimPrefix(v.url(v.web, "/ws"), "http"), v.credentials())
	require.NoError(t, err)
	defer response.Body.Close()
	defer socket.Close()

	v.Send(&events.SessionOpen{IdleTimeout: duration(shortIdle)})
	for began := time.Now(); time.Since(began) < 2*shortIdle; time.Sleep(200 * time.Millisecond) {
		requireSocketEchoes(t, socket)
	}
	require.Equal(t, "200 at last", v.get(v.web, "/slow?for="+(2*shortIdle).String()))
	v.requireNeverSlept()

	// The socket is still open, and silent.
	v.AwaitState(events.StateSuspended)
	_, _, err = socket.ReadMessage()
	require.True(t, websocket.IsCloseError(err, websocket.CloseAbnormalClosure), "%v", err)

	// The wake is queued behind a command that never ends.
	v.Exec("sleep 600")
	var all sync.WaitGroup
	for range 10 {
		all.Go(func() { assert.Contains(t, v.get(v.web, "/again"), "200 GET /again") })
	}
	all.Wait()

	v.OK(v.Send(&events.SessionSuspend{Force: true}))
	require.Contains(t, v.get(v.web, "/alone"), "200 GET /alone")
}

func TestPortsHaveAnOriginOfTheirOwnForBrowsers(t *testing.T) {
	v := visiting(t).withSite()
	response, err := v.request(http.MethodPost, v.stack.HTTPURL+"/v1/sessions/"+v.Session.Session+"/links",
		strings.NewReader(fmt.Sprintf(`{"port": %d, "path": "/cookie"}`, v.web)))
	require.NoError(t, err)
	defer response.Body.Close()
	var link struct{ URL, Origin string }
	require.NoError(t, json.NewDecoder(response.Body).Decode(&link))

	// Browsers take every name under localhost for loopback, and resolvers may not.
	toGateway := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, strings.TrimPrefix(v.stack.HTTPURL, "http://"))
	}
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	browser := &http.Client{Jar: jar, Transport: &http.Transport{DialContext: toGateway}, Timeout: harness.Patience}
	defer browser.CloseIdleConnections()
	require.Regexp(t, `^401 `, pageOf(browser.Get(link.Origin)))

	v.OK(v.Send(&events.SessionSuspend{}))
	require.Equal(t, "200 set", pageOf(browser.Get(link.URL)))
	page := pageOf(browser.Get(link.Origin + "/v1/sessions"))
	assert.Contains(t, page, "200 GET /v1/sessions\n", "the gateway's routes are not on this origin")
	assert.Contains(t, page, "Cookie: own=1\r\n", "the gateway's cookie is withheld")

	dialer := websocket.Dialer{Jar: jar, NetDialContext: toGateway}
	socket, response, err := dialer.DialContext(v.ctx, "ws"+strings.TrimPrefix(link.Origin, "http")+"/ws", http.Header{"Origin": {link.Origin}})
	require.NoError(t, err)
	defer response.Body.Close()
	defer socket.Close()
	requireSocketEchoes(t, socket)
}

func TestPortsSayWhyTheyRefuse(t *testing.T) {
	v := visiting(t)
	refused := func(want error, problem string) {
		t.Helper()
		_, err := v.session.Dial(v.ctx, v.vacant)
		assert.ErrorIs(t, err, want)
		assert.Regexp(t, problem, v.get(v.vacant, "/"))
	}
	refused(client.ErrNotFound, `^404 .*"no_session"`)
	require.Empty(t, v.Answers())

	v.OK(v.Send(&events.SessionOpen{Profile: "reopening"}))
	refused(client.ErrNotListening, `^502 .*"not_listening"`)
	v.OK(v.Send(&events.SessionClose{}))
	refused(client.ErrSessionClosed, `^410 .*"session_closed"`)
	require.Equal(t, events.StateClosed, v.lastState().State)

	v.OK(v.Send(&events.SessionOpen{Profile: "sealed"}))
	refused(client.ErrDenied, `^403 .*"denied"`)
	_, err := v.session.Terminal(v.ctx, client.TerminalOptions{})
	assert.ErrorIs(t, err, client.ErrDenied)
	assert.ErrorIs(t, v.session.WriteFile(v.ctx, events.FileWrite{Path: "f"}, strings.NewReader("")), client.ErrDenied)
}
