package gateway

import (
	"context"
	"errors"
	"io"
	"math"

	"github.com/lullwake/lullwake/internal/tunnel"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

func (g *gateway) serveTerminal(c *call) error {
	var rows, cols int
	if err := errors.Join(c.number("rows", &rows, math.MaxUint16), c.number("cols", &cols, math.MaxUint16)); err != nil {
		return err
	}
	o := client.TerminalOptions{
		Name: c.query.Get("name"), Rows: uint16(rows), Cols: uint16(cols),
		Command: events.Command{Line: c.query.Get("command")}, Cwd: c.query.Get("cwd"), Profile: c.query.Get("profile"),
	}
	if err := c.grant.Scopes.PermitProfile(o.Profile); err != nil {
		return err
	}
	if o.Name != "" && !tunnel.IsName(o.Name) {
		return problem.BadRequest("the name must be a short one of A-Z a-z 0-9 _ -, not %.80q", o.Name)
	}
	return g.serveSocket(c, func(ctx context.Context) (peer, error) {
		terminal, err := c.session.Terminal(ctx, o)
		return terminalPeer{terminal, o.Name != ""}, err
	})
}

type terminalPeer struct {
	*client.Terminal
	named bool
}

func (t terminalPeer) greeting() control { return control{Type: "open", Name: t.Name()} }

func (t terminalPeer) obey(m control) bool {
	switch {
	case m.Type == "resize" && m.Rows > 0 && m.Cols > 0:
		t.Resize(m.Rows, m.Cols)
	case m.Type == "end":
		_ = t.Terminal.Close() // Its output ends either way.
	default:
		return false
	}
	return true
}

func (t terminalPeer) Read(b []byte) (int, error) {
	n, err := t.Terminal.Read(b)
	if errors.Is(err, io.ErrClosedPipe) {
		err = io.EOF
	}
	return n, err
}

func (t terminalPeer) farewell() (control, bool) {
	if code, known := t.ExitCode(); known {
		return control{Type: "exit", ExitCode: &code}, false
	}
	return control{Type: "exit"}, false
}

// Close leaves a terminal that has a name to be attached to again.
func (t terminalPeer) Close() error {
	if t.named {
		return t.Detach()
	}
	return t.Terminal.Close()
}

func (g *gateway) serveTCP(c *call) error {
	port, err := c.port()
	if err != nil {
		return err
	}
	return g.serveSocket(c, func(ctx context.Context) (peer, error) {
		conn, err := c.session.Dial(ctx, port)
		return portPeer{conn}, err
	})
}

type portPeer struct{ *client.Conn }

func (portPeer) greeting() control { return control{Type: "open"} }

func (p portPeer) obey(m control) bool {
	if m.Type == "end" {
		_ = p.CloseWrite() // Reading reports a broken connection.
	}
	return m.Type == "end"
}

func (portPeer) farewell() (control, bool) { return control{Type: "end"}, true }
