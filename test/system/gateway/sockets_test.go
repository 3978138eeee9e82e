package gateway

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type socketMessage struct {
	Type, Name string
	ExitCode   *int
	Problem    struct{ Code, Detail string }
}

// socket is a WebSocket, opened as a browser does.
type socket struct {
	t    *testing.T
	ctx  context.Context
	conn *websocket.Conn

	bytes    string
	messages []socketMessage
}

// trySocket returns nil, and the reply, if the handshake is refused.
func (c caller) trySocket(path string, headers ...string) (*socket, reply) {
	c.t.Helper()
	r := c.with("").request(http.MethodGet, path, nil, headers...)
	conn, response, err := websocket.Dial(r.Context(), r.URL.String(), &websocket.DialOptions{
		HTTPHeader: r.Header, Subprotocols: []string{"lullwake.v1", "lullwake.bearer." + base64.RawURLEncoding.EncodeToString([]byte(c.token))},
	})
	if err != nil {
		require.NotNil(c.t, response, "%v", err)
		defer response.Body.Close()
		return nil, c.read(r, response)
	}
	c.t.Cleanup(func() { _ = conn.CloseNow() })
	require.Equal(c.t, "lullwake.v1", conn.Subprotocol())
	return &socket{t: c.t, ctx: r.Context(), conn: conn}, reply{}
}

func (c caller) socket(path string, headers ...string) *socket {
	c.t.Helper()
	s, refusal := c.trySocket(path, headers...)
	require.NotNil(c.t, s, refusal.body)
	return s
}

func (s *socket) send(bytes string) {
	s.t.Helper()
	require.NoError(s.t, s.conn.Write(s.ctx, websocket.MessageBinary, []byte(bytes)))
}

func (s *socket) say(text string) {
	s.t.Helper()
	require.NoError(s.t, s.conn.Write(s.ctx, websocket.MessageText, []byte(text)))
}

func (s *socket) read() error {
	s.t.Helper()
	kind, b, err := s.conn.Read(s.ctx)
	if err != nil || kind == websocket.MessageBinary {
		s.bytes += string(b)
		return err
	}
	parsed, err := jsonschema.UnmarshalJSON(strings.NewReader(string(b)))
	require.NoError(s.t, err)
	require.NoError(s.t, compile(s.t, object{"$ref": "#/components/schemas/SocketMessage"}).Validate(parsed))
	s.messages = append(s.messages, socketMessage{})
	return json.Unmarshal(b, &s.messages[len(s.messages)-1])
}

func (s *socket) until(text string) {
	s.t.Helper()
	for !strings.Contains(s.bytes, text) {
		require.NoError(s.t, s.read(), "%q never came, after %q and %v", text, s.bytes, s.messages)
	}
}

// closes requires the socket to end with code, and returns its last message.
func (s *socket) closes(code websocket.StatusCode) socketMessage {
	s.t.Helper()
	for {
		if err := s.read(); err != nil {
			require.Equal(s.t, code, websocket.CloseStatus(err), "%v after %v", err, s.messages)
			return s.messages[len(s.messages)-1]
		}
	}
}

// overhear returns all that a socket gives for some input, or nothing if it is refused.
func (c caller) overhear(path, input string) string {
	s, _ := c.trySocket(path)
	if s == nil {
		return ""
	}
	_ = s.conn.Write(s.ctx, websocket.MessageBinary, []byte(input)) // It may have closed.
	for s.read() == nil && (len(s.messages) == 0 || s.messages[len(s.messages)-1].Type != "end") {
	}
	return s.bytes
}

func TestTerminalOverWebSocket(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	c = c.narrowed(s.Session)

	first := c.socket(path + "/terminal?name=work&rows=30&cols=100&command=sh")
	first.send("kept=yes; stty size\n")
	first.until("30 100")
	assert.Equal(t, socketMessage{Type: "open", Name: "work"}, first.messages[0])
	first.say(`{"type":"resize","rows":40,"cols":120}`)
	first.send("stty size\n")
	first.until("40 120")
	require.NoError(t, first.conn.Close(websocket.StatusNormalClosure, ""))

	second := c.socket(path + "/terminal?name=work")
	second.send("echo $kept$kept; exit 7\n")
	assert.Equal(t, socketMessage{Type: "exit", ExitCode: new(7)}, second.closes(websocket.StatusNormalClosure))
	assert.Contains(t, second.bytes, "yesyes")

	// One with no name ends with its socket, and any when it is told to.
	for query, leave := range map[string]func(*socket){
		"":           func(s *socket) { _ = s.conn.CloseNow() },
		"&name=told": func(s *socket) { s.say(`{"type":"end"}`); s.closes(websocket.StatusNormalClosure) },
	} {
		terminal := c.socket(path + "/terminal?command=" + url.QueryEscape("echo $$ > pid; echo ready; exec cat") + query)
		terminal.until("ready")
		leave(terminal)
		s.Run("while kill -0 $(cat pid) 2>/dev/null; do sleep 0.02; done")
	}

	assert.Equal(t, "cannot_start", c.socket(path+"/terminal?cwd=missing").closes(4400).Problem.Code)
	wrong := c.socket(path + "/terminal?command=cat")
	wrong.say("ls\n")
	assert.Contains(t, wrong.closes(4400).Problem.Detail, "binary")
	c.get(path+"/terminal").problem(http.StatusUpgradeRequired, "upgrade_required", "WebSocket")
	c.get(path+"/terminal?name=a.b").problem(http.StatusBadRequest, "bad_request", "a.b")
}

// listening serves each connection on a port, which local sandboxes share.
func listening(t *testing.T, serve func(*net.TCPConn)) (port int) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			go func() { defer conn.Close(); serve(conn) }()
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

func TestRawPortOverWebSocket(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	echo := fmt.Sprintf("/tcp/%d", listening(t, func(conn *net.TCPConn) {
		all, _ := io.ReadAll(conn)
		_, _ = conn.Write(all)
	}))
	assert.Equal(t, "no_session", c.socket(path+echo).closes(4404).Problem.Code)
	s.Run("true")
	asleep(t, s)

	sent, conn := noise(1<<20), c.socket(path+echo)
	conn.send(sent)
	conn.say(`{"type":"end"}`)
	assert.Equal(t, "end", conn.closes(websocket.StatusNormalClosure).Type)
	assert.True(t, conn.bytes == sent)

	// A server that has no more to say still hears.
	heard := make(chan string, 1)
	quiet := c.socket(fmt.Sprintf("%s/tcp/%d", path, listening(t, func(conn *net.TCPConn) {
		_ = conn.CloseWrite()
		all, _ := io.ReadAll(conn)
		heard <- string(all)
	})))
	for len(quiet.messages) < 2 {
		require.NoError(t, quiet.read())
	}
	quiet.send("late")
	quiet.say(`{"type":"end"}`)
	quiet.closes(websocket.StatusNormalClosure)
	assert.Equal(t, "late", <-heard)

	c.probe("rival", s.Session).Run("true")
	assert.Equal(t, "denied", c.as("rival").socket(path+echo).closes(4403).Problem.Code)
}

func TestSocketsKeepToTokensOriginsAndLimits(t *testing.T) {
	c, replica := callingReplica(t, "--cors-origins=https://app.example", "--streams=2")
	s, path := c.newSession()
	s.Run("true")
	path += "/terminal?command=echo+ready%3Bcat"
	refusal := func(c caller, headers ...string) reply {
		opened, refusal := c.trySocket(path, headers...)
		require.Nil(t, opened)
		return refusal
	}
	refusal(c.with("wrong")).problem(http.StatusUnauthorized, "unauthorized", "not known")
	for _, origin := range []string{"https://other.example", "http://app.example", "null"} {
		refusal(c, "Origin", origin).problem(http.StatusForbidden, "forbidden", "--cors-origins")
	}
	// Only a socket's token may come this way.
	c.with("").get("/v1/token", "Sec-WebSocket-Protocol", "lullwake.bearer."+base64.RawURLEncoding.EncodeToString([]byte(c.token))).is(http.StatusUnauthorized)

	lasting := c.socket(path, "Origin", "https://app.example")
	lasting.until("ready")
	brief := c.with(c.post("/v1/tokens", fmt.Sprintf(`{"session":%q,"ttl":"3s"}`, s.Session)).field("token")).socket(path, "Origin", c.base)
	assert.Contains(t, brief.closes(4401).Problem.Detail, "expired")

	s.Await("a place", func() bool { opened, _ := c.trySocket(path); return opened != nil })
	refusal(c).problem(http.StatusTooManyRequests, "too_many_streams", "2")
	replica.Stop()
	assert.Contains(t, lasting.closes(4503).Problem.Detail, "stopping")
}
