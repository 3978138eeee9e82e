package gateway

import (
	"maps"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/auth"
	"github.com/lullwake/lullwake/services/gateway/internal/dashboard"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// route is one line of the gateway's table.
type route struct {
	// pattern is in the form of [http.ServeMux]. A token must reach the {session} in it.
	pattern string
	// public routes take no bearer token.
	public bool
	// needs has the scopes of which any other route's token must have one. The session's handle
	// then judges each event, and what its answers show.
	needs events.Scopes
	// query lists the parameters that a route with a token takes.
	query []string
	serve func(*gateway, *call) error
	// stream counts each request against the tenant's streams.
	stream bool
	// foreign leaves the query to the handler that is mounted there.
	foreign bool
	// port routes lead to a sandbox's server, and have rates of their own.
	port bool
	// socket routes may have their token among a WebSocket's subprotocols.
	socket bool
	// via is what the audit record says of a route that is not plain HTTP.
	via events.Via
}

// routes returns every route on the gateway's own origin.
func routes() []route {
	const session = "/v1/sessions/{session}"
	const file = session + "/files/{path...}"
	return []route{
		{pattern: "GET /v1/sessions", serve: (*gateway).list, needs: events.ScopeRead, query: []string{"state", "label", "profile", "prefix", "search", "openedAfter", "order", "after", "limit", "totals"}},
		{pattern: "GET /v1/states", serve: (*gateway).streamStates, needs: events.ScopeRead, stream: true, socket: true},
		{pattern: "GET " + session, serve: (*gateway).status, needs: events.ScopeRead},
		{pattern: "GET " + session + "/history", serve: (*gateway).history, needs: events.ScopeRead, query: []string{"before", "after", "limit"}},
		{pattern: "GET " + session + "/metrics", serve: (*gateway).metrics, needs: events.ScopeRead},
		{pattern: "POST " + session + "/exec", serve: (*gateway).exec, needs: events.ScopeExec, query: []string{"wait", "profile"}},
		{pattern: "POST " + session + "/{type}", serve: (*gateway).anyRequest, needs: anyScope, query: []string{"wait", "profile"}},
		{pattern: "GET " + session + "/work/{id}", serve: (*gateway).followWork, needs: anyScope &^ events.ScopePorts, stream: true, query: []string{"wait", "source", "attempt", "outputOnly"}},
		{pattern: "POST " + session + "/events", serve: (*gateway).send, needs: anyScope, query: []string{"wait"}},
		{pattern: "GET " + session + "/events", serve: (*gateway).streamEvents, needs: events.ScopeRead, stream: true, socket: true, query: []string{"kind", "after", "last", "follow", "id", "source"}},
		{pattern: "GET " + file, serve: (*gateway).getFile, needs: events.ScopeFiles, stream: true, query: []string{"archive", "recursive", "path", "queue", "wait"}},
		{pattern: "PUT " + file, serve: (*gateway).putFile, needs: events.ScopeFiles, stream: true, query: []string{"archive", "append", "mode", "profile", "path", "queue", "wait"}},
		{pattern: "DELETE " + file, serve: (*gateway).deleteFile, needs: events.ScopeFiles, stream: true, query: []string{"recursive", "path", "queue", "wait"}},
		{pattern: "GET " + session + "/terminal", serve: (*gateway).serveTerminal, needs: events.ScopeExec, stream: true, socket: true, query: []string{"name", "rows", "cols", "command", "cwd", "profile"}},
		{pattern: "GET " + session + "/tcp/{port}", serve: (*gateway).serveTCP, needs: events.ScopePorts, stream: true, socket: true, port: true},
		{pattern: session + "/ports/{port}", serve: (*gateway).servePort, needs: events.ScopePorts, stream: true, foreign: true, port: true},
		{pattern: session + "/ports/{port}/{path...}", serve: (*gateway).servePort, needs: events.ScopePorts, stream: true, foreign: true, port: true},
		{pattern: "POST " + session + "/links", serve: (*gateway).makeLink, needs: events.ScopePorts},
		{pattern: "GET " + session + "/links", serve: (*gateway).listLinks, needs: events.ScopePorts},
		{pattern: "DELETE " + session + "/links/{link}", serve: (*gateway).revokeLink, needs: events.ScopePorts},
		{pattern: "GET /v1/snapshots", serve: (*gateway).listSnapshots, needs: events.ScopeRead, query: []string{"session", "label", "after", "limit"}},
		{pattern: "GET /v1/snapshots/{snapshot...}", serve: (*gateway).serveSnapshot, needs: events.ScopeRead},
		{pattern: "DELETE /v1/snapshots/{snapshot...}", serve: (*gateway).serveSnapshot, needs: events.ScopeManage},
		{pattern: "GET /v1/audit", serve: (*gateway).listAudit, needs: events.ScopeRead, query: []string{"session", "action", "actor", "via", "outcome", "id", "since", "until", "order", "after", "limit"}},
		{pattern: "GET /v1/usage", serve: (*gateway).usage, needs: events.ScopeRead, query: []string{"from", "to", "by", "step", "session", "label", "format"}},
		{pattern: "GET /v1/token", serve: (*gateway).describeToken, needs: anyScope},
		{pattern: "POST /v1/tokens", serve: (*gateway).narrowToken, needs: anyScope},
		{pattern: "/mcp", serve: (*gateway).serveMCP, needs: anyScope, via: events.ViaMCP, stream: true, foreign: true},

		{pattern: "POST /v1/hooks/{route}", serve: (*gateway).hook, public: true},
		{pattern: "GET /openapi.json", serve: (*gateway).serveOpenAPI, public: true},
		{pattern: "GET /livez", serve: (*gateway).live, public: true},
		{pattern: "GET /readyz", serve: (*gateway).ready, public: true},
		{pattern: "GET /healthz", serve: (*gateway).healthy, public: true},
		{pattern: "GET /{$}", serve: (*gateway).serveDashboard, public: true},
		{pattern: "GET " + dashboard.Prefix + "{path...}", serve: (*gateway).serveDashboard, public: true},
	}
}

func (g *gateway) newMux() *http.ServeMux {
	mux := http.NewServeMux()
	for _, route := range routes() {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			answer(w, r, func(c *call) error { return g.serveRoute(c, route) })
		})
	}
	return mux
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r, leave := g.seat(w, r)
	defer leave()
	host := hostName(r.Host)
	if label, ok := g.Ports.label(host); ok {
		answer(w, r, func(c *call) error { return g.serveSandboxOrigin(c, label) })
		return
	}
	if to, ok := g.Ports.sandboxAt(host); ok {
		answer(w, r, func(c *call) error { return g.serveSandbox(c, to) })
		return
	}
	// An origin that a sandbox once had may still run its scripts.
	if first, _, _ := strings.Cut(host, "."); labelPattern.MatchString(first) || isE2BLabel(first) ||
		len(g.Hosts) > 0 && !slices.ContainsFunc(g.Hosts, func(own string) bool { return hostName(own) == host }) {
		// A page whose own name has been pointed at this address would otherwise share its origin.
		problem.Write(w, problem.New(http.StatusMisdirectedRequest, "unknown_host", "this gateway does not answer to the name %.255q", host))
		return
	}
	if g.serveE2B(w, r) {
		return
	}
	if prefix := portPrefix.FindString(r.RequestURI); prefix != "" {
		// The rest is the app's, which the mux would clean. The proxy reads it from RequestURI.
		if u, err := url.ParseRequestURI(prefix); err == nil {
			r.URL = u
		}
	}
	switch _, pattern := g.mux.Handler(r); {
	case g.shareWithOrigin(w, r, pattern):
	case pattern == "":
		problem.Write(w, g.noRoute(w, r))
	case uncleanPath.MatchString(r.URL.EscapedPath()):
		// The mux would redirect it, and a PUT to files//tmp/x would end up in the workspace.
		problem.Write(w, problem.BadRequest("the path has an empty, . or .. segment; start a file's absolute path with %%2F"))
	default:
		g.mux.ServeHTTP(w, r)
	}
}

var (
	uncleanPath = regexp.MustCompile(`//|/\.\.?(/|$)`)
	portPrefix  = regexp.MustCompile(`^/v1/sessions/[^/?]+/ports/[^/?]+/`)
)

func hostName(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
}

// noRoute stands in for the mux's own answers, which are plain text.
func (g *gateway) noRoute(w http.ResponseWriter, r *http.Request) error {
	allowed := slices.DeleteFunc([]string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodDelete}, func(method string) bool {
		_, pattern := g.mux.Handler(&http.Request{Method: method, Host: r.Host, URL: r.URL})
		return pattern == ""
	})
	if len(allowed) == 0 {
		return problem.New(http.StatusNotFound, "no_route", "there is nothing at %.200q; /openapi.json lists the routes", r.URL.Path)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return problem.New(http.StatusMethodNotAllowed, "no_route", "this path takes %s", strings.Join(allowed, ", "))
}

func (g *gateway) serveRoute(c *call, route route) error {
	if route.public {
		return route.serve(g, c)
	}
	grant, err := g.authenticate(c.r, route.socket)
	if err != nil {
		return err
	}
	c.via, c.credential = route.via, auth.CredentialID(bearerToken(c.r, route.socket))
	rates := g.gate.calls
	if route.port {
		rates = g.gate.portCalls
	}
	if err := g.admit(c, grant, rates); err != nil {
		return err
	}
	if err := grant.Scopes.NeedAny(route.pattern, route.needs); err != nil {
		return err
	}
	if strings.Contains(route.pattern, "{session}") {
		if err := c.reach(c.r.PathValue("session")); err != nil {
			return err
		}
	}
	if !route.foreign {
		c.w.Header().Set("Cache-Control", "no-store")
		c.w.Header().Set("X-Content-Type-Options", "nosniff")
		if err := c.readQuery(route.query); err != nil {
			return err
		}
	}
	if route.stream {
		if err := g.holdStream(c); err != nil {
			return err
		}
	}
	return route.serve(g, c)
}

// readQuery is strict because a mistyped filter, if ignored, would widen what it should narrow.
func (c *call) readQuery(known []string) (err error) {
	if c.query, err = url.ParseQuery(c.r.URL.RawQuery); err != nil {
		return problem.BadRequest("the query is malformed: %v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(c.query)) {
		if !slices.Contains(known, name) {
			return problem.BadRequest("unknown parameter %.40q; this route takes [%s]", name, strings.Join(known, ", "))
		}
	}
	return nil
}
