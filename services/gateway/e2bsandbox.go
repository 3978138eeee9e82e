package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/auth"
	"github.com/lullwake/lullwake/services/gateway/internal/e2b"
	"github.com/lullwake/lullwake/services/gateway/internal/e2b/envd"
	"github.com/lullwake/lullwake/services/gateway/internal/ports"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// A request names one of a sandbox's ports by its host, PORT-ID.DOMAIN, or by these headers.
const (
	sandboxHeader     = "E2b-Sandbox-Id"
	sandboxPortHeader = "E2b-Sandbox-Port"
)

// sandboxPaths are for a sandbox even without those. Its token or signature then says which.
var sandboxPaths = []string{"/process.Process/", "/filesystem.Filesystem/", "/files", "/health", "/execute", "/contexts", "/contexts/"}

// sandboxPort is where a request is going.
type sandboxPort struct {
	// id may be empty on the gateway's own origin, and origin is empty there.
	id, origin string
	port       int
}

// isE2BLabel reports whether the first label of a host is one that a sandbox made through E2B's API may have had.
func isE2BLabel(label string) bool {
	_, id, ok := e2b.ParseLabel(label)
	return ok && e2b.IsID(id)
}

// sandboxAt reads a host under the ports' origin.
func (o *PortsOrigin) sandboxAt(host string) (sandboxPort, bool) {
	label, domain, _ := strings.Cut(host, ".")
	if o.scheme == "" || domain != o.domain {
		return sandboxPort{}, false
	}
	port, id, ok := e2b.ParseLabel(label)
	return sandboxPort{id, o.of(label), port}, ok
}

func (g *gateway) serveByHeaders(c *call) error {
	port, _, ok := e2b.ParseLabel(cmp.Or(c.r.Header.Get(sandboxPortHeader), strconv.Itoa(e2b.EnvdPort)) + "-id")
	if !ok {
		return problem.BadRequest("%s must be a number from 1 to 65535", sandboxPortHeader)
	}
	return g.serveSandbox(c, sandboxPort{id: c.r.Header.Get(sandboxHeader), port: port})
}

func (g *gateway) serveSandbox(c *call, to sandboxPort) error {
	c.via, c.writeError = events.ViaE2B, func(w http.ResponseWriter, err error) { envd.WriteError(w, c.r, problem.Of(err)) }
	if to.port != e2b.EnvdPort && to.port != e2b.InterpreterPort {
		if ports.WantsPage(c.r) {
			c.writeError = ports.WritePage
		}
		return e2b.Unreachable(g.serveSandboxPort(c, to))
	}
	c.w.Header().Set("Cache-Control", "no-store")
	token, open, err := g.sandboxToken(c)
	if err != nil {
		return err
	}
	if err := g.admitToSandbox(c, to, token, open, g.gate.calls); err != nil {
		return err
	}
	return e2b.Unreachable(g.e2b.envd.Serve(c.w, c.r, e2b.Box{
		Session: c.session, Client: c.client, Scopes: c.grant.Scopes, Port: to.port, Stopping: g.stopping,
		Explain: func(err error) error {
			if err == nil {
				return nil
			}
			return c.explain(e2b.Unreachable(err))
		},
	}))
}

// tokenOpener reads one kind of a sandbox's tokens.
type tokenOpener func(*auth.Authority, string) (auth.Grant, time.Time, error)

// sandboxToken returns the credential of a request to envd or the interpreter.
func (g *gateway) sandboxToken(c *call) (string, tokenOpener, error) {
	access, traffic := c.r.Header.Get(e2b.AccessHeader), c.r.Header.Get(e2b.TrafficHeader)
	switch {
	case access != "":
		return access, e2b.OpenAccess, nil
	case traffic != "" && strings.HasPrefix(c.r.URL.Path+"/", "/contexts/"):
		// The SDKs send no other there. It is given to whoever is to reach a port, so it runs no code.
		return traffic, e2b.OpenContexts, nil
	case !c.r.URL.Query().Has("signature"):
		return "", nil, problem.New(http.StatusUnauthorized, "unauthorized", "send the sandbox's envdAccessToken in the header %s", e2b.AccessHeader)
	}
	fits, err := envd.Signed(c.r)
	if err != nil {
		return "", nil, err
	}
	var token string
	_, err = g.judge(c.r, c.r.URL.RawQuery, func() (_ auth.Grant, err error) {
		if token, err = g.e2b.signers.Find(c.within(listTimeout), fits); err == nil && token == "" {
			err = problem.New(http.StatusUnauthorized, "unauthorized", "the signature is not that of a sandbox that is still there")
		}
		return auth.Grant{}, err
	})
	return token, e2b.OpenAccess, err
}

// admitToSandbox gives the call the one life of the one session that a token was made for.
func (g *gateway) admitToSandbox(c *call, to sandboxPort, token string, open tokenOpener, rates rates) error {
	var openedAt time.Time
	grant, err := g.judge(c.r, token, func() (grant auth.Grant, err error) {
		grant, openedAt, err = open(g.authority, token)
		return grant, err
	})
	if err != nil {
		return err
	}
	c.credential = auth.CredentialID(token)
	if err := g.admit(c, grant, rates); err != nil {
		return err
	}
	// A host has no case.
	if to.id != "" && to.id != grant.Session && (to.origin == "" || !strings.EqualFold(to.id, grant.Session)) {
		return problem.New(http.StatusUnauthorized, "unauthorized", "the token is for another sandbox")
	}
	c.session = c.sessionNamed(grant.Session).Pinned(openedAt)
	return g.holdStream(c)
}

func (g *gateway) serveSandboxPort(c *call, to sandboxPort) error {
	var status events.Status
	var err error
	if token := c.r.Header.Get(e2b.TrafficHeader); token == "" {
		status, err = g.admitPublic(c, to)
	} else if err = g.admitToSandbox(c, to, token, e2b.OpenTraffic, g.gate.portCalls); err == nil {
		status, err = c.session.Status(c.within(backendTimeout))
	}
	if err != nil {
		return err
	}
	if err := cmp.Or(c.grant.Scopes.Need("a port", events.ScopePorts), e2b.Reachable(status)); err != nil {
		return err
	}
	for _, name := range []string{e2b.TrafficHeader, e2b.AccessHeader, e2b.KeyHeader} {
		if slices.ContainsFunc(c.r.Header.Values(name), func(value string) bool { return g.authority.Recognizes(e2b.TokenIn(g.authority, value)) }) {
			c.r.Header.Del(name)
		}
	}
	c.r.Host = cmp.Or(e2b.HostFor(status, to.port), c.r.Host)
	if to.origin != "" {
		c.w.Header().Set("Origin-Agent-Cluster", "?1")
	}
	g.proxy.Serve(c.w, c.r, ports.Target{Session: c.session, Port: to.port, Origin: to.origin})
	return nil
}

var errPrivatePort = problem.Forbidden("this is no public port: send the sandbox's trafficAccessToken in the header %s, or open a link from POST /v1/sessions/{session}/links", e2b.TrafficHeader)

// admitPublic lets in a request with no credential. It does not say whether a sandbox that is not public exists.
func (g *gateway) admitPublic(c *call, to sandboxPort) (events.Status, error) {
	tenants := g.Catalog.Tenants()
	i := slices.IndexFunc(tenants, func(tenant string) bool { return e2b.MadeFor(to.id, tenant) })
	if i < 0 || !slices.ContainsFunc(g.Catalog.Profiles(tenants[i]), func(p catalog.Profile) bool { return p.PublicPorts }) {
		return events.Status{}, errPrivatePort
	}
	var status events.Status
	grant, err := g.judge(c.r, "public "+to.id, func() (_ auth.Grant, err error) {
		status, err = g.statusOf(c.r.Context(), events.Address{Tenant: tenants[i], Session: to.id})
		if errors.Is(err, client.ErrNotFound) || err == nil && !g.e2b.plane.Public(status) {
			g.gate.failures.Take(g.clientAddress(c.r))
			err = errPrivatePort
		}
		return auth.Grant{Tenant: tenants[i], Session: to.id, Scopes: events.ScopePorts}, err
	})
	if err != nil {
		return status, err
	}
	c.name = "public"
	if err := g.enter(c, grant, g.gate.portCalls); err != nil {
		return status, err
	}
	c.session = c.sessionNamed(to.id).Pinned(status.OpenedAt)
	return status, g.holdStream(c)
}
