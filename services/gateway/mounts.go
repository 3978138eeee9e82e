package gateway

import (
	"fmt"
	"math"
	"net/http"
	"strconv"

	"github.com/lullwake/lullwake/api"
	"github.com/lullwake/lullwake/internal/mcp"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/dashboard"
	"github.com/lullwake/lullwake/services/gateway/internal/ports"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

func (c *call) port() (int, error) {
	text := c.r.PathValue("port")
	port, err := strconv.Atoi(text)
	if err != nil || port < 1 || port > math.MaxUint16 || strconv.Itoa(port) != text {
		return 0, problem.BadRequest("the port must be a number from 1 to 65535, not %.40q", text)
	}
	return port, nil
}

func (g *gateway) servePort(c *call) error {
	port, err := c.port()
	if err != nil {
		return err
	}
	prefix := fmt.Sprintf("/v1/sessions/%s/ports/%d", c.session.Address().Session, port)
	g.proxy.Serve(c.w, c.r, ports.Target{Session: c.session, Port: port, Prefix: prefix})
	return nil
}

func (g *gateway) serveMCP(c *call) error {
	g.mcp.Serve(c.w, c.r, mcp.Scope{
		Client: c.client, Session: c.grant.Session, Lacks: events.AllScopes &^ c.grant.Scopes,
		Refused: func(session string, err error) { g.refused(c, session, err) },
	})
	return nil
}

func (g *gateway) serveDashboard(c *call) error {
	dashboard.Serve(c.w, c.r)
	return nil
}

func (g *gateway) serveOpenAPI(c *call) error {
	return c.write(http.StatusOK, "application/json", api.OpenAPI())
}
