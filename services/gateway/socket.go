package gateway

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/coder/websocket"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/limit"
	"github.com/lullwake/lullwake/services/gateway/internal/ports"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	socketProtocol = "lullwake.v1"
	// A browser can set no other header of a WebSocket, and a URL would be logged.
	bearerProtocol = "lullwake.bearer."

	socketBuffer = 32 << 10
	// problemCloses plus a problem's status is the code with which it closes a socket.
	problemCloses = 4000
)

// control is a text message of a socket. The binary ones are the bytes themselves.
type control struct {
	Type     string `json:"type"`
	Name     string `json:"name,omitempty"`
	Rows     uint16 `json:"rows,omitempty"`
	Cols     uint16 `json:"cols,omitempty"`
	ExitCode *int   `json:"exitCode,omitempty"`

	Problem *problem.Problem `json:"problem,omitempty"`
}

// A peer is what a socket leads to in the sandbox.
type peer interface {
	io.ReadWriteCloser
	// greeting is the socket's first message.
	greeting() control
	// obey acts on a message from the client, and reports whether it knows its type.
	obey(control) bool
	// farewell is the message for the end of the peer's output. It says whether the client may still write.
	farewell() (last control, halfOpen bool)
}

func asksForSocket(r *http.Request) bool {
	return strings.EqualFold(r.Header.Get("Upgrade"), "websocket")
}

// socketToken returns the token among a WebSocket's subprotocols, if there is one.
func socketToken(r *http.Request) string {
	for protocol := range strings.SplitSeq(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ","), ",") {
		if encoded, ok := strings.CutPrefix(strings.TrimSpace(protocol), bearerProtocol); ok {
			token, _ := base64.RawURLEncoding.DecodeString(encoded) // What is malformed is then no token.
			return string(token)
		}
	}
	return ""
}

// serveSocket joins a WebSocket to a peer. A browser is not told why a handshake failed, so the
// handshake comes first, and a failure to connect is a message.
func (g *gateway) serveSocket(c *call, connect func(context.Context) (peer, error)) error {
	if !asksForSocket(c.r) {
		c.w.Header().Set("Upgrade", "websocket")
		return problem.New(http.StatusUpgradeRequired, "upgrade_required", "this path takes a WebSocket")
	}
	if origin := c.r.Header.Get("Origin"); origin != "" && !slices.Contains(g.CORSOrigins, origin) {
		if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, c.r.Host) {
			return unnamedOrigin(origin)
		}
	}
	g.sockets.Add(1)
	defer g.sockets.Done()
	conn, err := websocket.Accept(c.w, c.r, &websocket.AcceptOptions{Subprotocols: []string{socketProtocol}, InsecureSkipVerify: true})
	if err != nil {
		return nil // Accept has answered.
	}
	c.w.(*limit.Writer).Status = http.StatusSwitchingProtocols
	g.endOnStopping(c)
	ctx, end := context.WithCancelCause(c.r.Context())
	// The library drops a connection whose context ends, with no word of why.
	lasting, drop := context.WithCancel(context.WithoutCancel(ctx))
	defer drop()
	s := &socket{conn: conn, ctx: ctx, lasting: lasting, end: end, connected: make(chan struct{}), inputEnded: make(chan struct{})}
	s.serve(connect)

	farewell, cancel := context.WithTimeout(lasting, g.Limits.ClientTimeout)
	defer cancel()
	code, reason := websocket.StatusNormalClosure, ""
	if cause := context.Cause(ctx); !errors.Is(cause, io.EOF) {
		p, ok := errors.AsType[*problem.Problem](cause)
		if !ok {
			p = ports.Explain(cause)
		}
		code, reason = websocket.StatusCode(problemCloses+p.Status), p.Code
		_ = s.say(farewell, control{Type: "error", Problem: p}) // It fails only if the client has gone.
	}
	_ = conn.Close(code, reason)
	return nil
}

// socket is a WebSocket and its peer.
type socket struct {
	conn *websocket.Conn
	// ctx ends when the two are to part, with io.EOF as its cause if all is well. lasting outlives it.
	ctx, lasting context.Context
	end          context.CancelCauseFunc

	// peer is set once connected is closed.
	peer                  peer
	connected, inputEnded chan struct{}
}

func (s *socket) serve(connect func(context.Context) (peer, error)) {
	s.conn.SetReadLimit(-1) // Bytes are passed on as they come.
	go func() { s.end(s.listen()) }()
	defer repeat(keepAlive, s.ping)()

	connecting, cancel := context.WithTimeout(s.ctx, ports.DialTimeout)
	defer cancel()
	p, err := connect(connecting)
	if err != nil {
		s.end(err)
		return
	}
	defer p.Close()
	s.peer = p
	close(s.connected)
	go func() { s.end(s.speak()) }()
	<-s.ctx.Done()
}

// ping keeps proxies from hanging up, and finds a client that has gone while its input is held up.
func (s *socket) ping() {
	go func() {
		ctx, cancel := context.WithTimeout(s.lasting, keepAlive)
		defer cancel()
		// The pong may be behind input that the peer is not taking.
		if err := s.conn.Ping(ctx); err != nil && !errors.Is(err, context.DeadlineExceeded) {
			s.end(io.EOF)
		}
	}()
}

// listen passes on what the client sends.
func (s *socket) listen() error {
	buffer := make([]byte, socketBuffer)
	for ended := false; ; {
		kind, message, err := s.conn.Reader(s.lasting)
		if err != nil {
			return io.EOF
		}
		select {
		case <-s.connected:
		case <-s.ctx.Done():
		}
		if s.ctx.Err() != nil {
			return nil
		}
		if kind == websocket.MessageBinary {
			if _, err := io.CopyBuffer(struct{ io.Writer }{s.peer}, message, buffer); err != nil {
				// The peer's output has the reason, and may not be over.
				_, _ = io.Copy(io.Discard, message)
			}
			continue
		}
		var m control
		text, err := io.ReadAll(io.LimitReader(message, maxSmallBody))
		if err != nil || json.Unmarshal(text, &m) != nil || !s.peer.obey(m) {
			return problem.BadRequest(`send bytes as binary messages; a text message must be {"type": "end"}, or for a terminal {"type": "resize", "rows": 24, "cols": 80}`)
		}
		if m.Type == "end" && !ended {
			ended = true
			close(s.inputEnded)
		}
	}
}

// speak passes on what the peer sends.
func (s *socket) speak() error {
	err := s.say(s.lasting, s.peer.greeting())
	for buffer := make([]byte, socketBuffer); err == nil; {
		var n int
		if n, err = s.peer.Read(buffer); n > 0 {
			err = cmp.Or(s.write(buffer[:n]), err)
		}
	}
	// The peer's output also ends when the socket lets go of it.
	if !errors.Is(err, io.EOF) || s.ctx.Err() != nil {
		return err
	}
	last, halfOpen := s.peer.farewell()
	if s.say(s.lasting, last) == nil && halfOpen {
		select {
		case <-s.inputEnded:
		case <-s.ctx.Done():
		}
	}
	return io.EOF
}

// write waits long, since a reader may pause, as on any connection.
func (s *socket) write(b []byte) error {
	ctx, cancel := context.WithTimeout(s.lasting, maxWait)
	defer cancel()
	return s.conn.Write(ctx, websocket.MessageBinary, b)
}

func (s *socket) say(ctx context.Context, m control) error {
	text, err := events.Marshal(m)
	if err != nil {
		return err
	}
	return s.conn.Write(ctx, websocket.MessageText, text)
}
