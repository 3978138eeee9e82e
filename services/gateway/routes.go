package gateway

import (
	"maps"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/lullwake/lullwake/services/gateway/internal/dashboard"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// Route is one line of the gateway's table.
type Route struct {
	// Pattern is in the form of [http.ServeMux]. A token must reach the {session} in it.
	Pattern string
	// Public routes take no bearer token.
	Public bool
	// Query lists the parameters that a route with a token takes.
	Query []string

	serve func(*gateway, *call) error
	// stream counts each request against the tenant's streams.
	stream bool
	// foreign leaves the query to the handler that is mounted there.
	foreign bool
}

// Routes returns every route on the gateway's own origin.
func Routes() []Route {
	const session = "/v1/sessions/{session}"
	const file = session + "/files/{path...}"
	return []Route{
		{Pattern: "GET /v1/sessions", serve: (*gateway).list, Query: []string{"state", "label", "after", "limit"}},
		{Pattern: "GET /v1/states", serve: (*gateway).streamStates, stream: true},
		{Pattern: "GET " + session, serve: (*gateway).status},
		{Pattern: "POST " + session + "/events", serve: (*gateway).send, Query: []string{"wait"}},
		{Pattern: "GET " + session + "/events", serve: (*gateway).streamEvents, stream: true, Query: []string{"kind", "after", "last", "follow"}},
		{Pattern: "GET " + file, serve: (*gateway).getFile, stream: true, Query: []string{"archive", "recursive", "wait"}},
		{Pattern: "PUT " + file, serve: (*gateway).putFile, stream: true, Query: []string{"archive", "append", "mode", "wait"}},
		{Pattern: "DELETE " + file, serve: (*gateway).deleteFile, stream: true, Query: []string{"recursive", "wait"}},
		{Pattern: session + "/ports/{port}", serve: (*gateway).servePort, stream: true, foreign: true},
		{Pattern: session + "/ports/{port}/{path...}", serve: (*gateway).servePort, stream: true, foreign: true},
		{Pattern: "POST " + session + "/links", serve: (*gateway).makeLink},
		{Pattern: "GET /v1/token", serve: (*gateway).describeToken},
		{Pattern: "POST /v1/tokens", serve: (*gateway).narrowToken},
		{Pattern: "/mcp", serve: (*gateway).serveMCP, stream: true, foreign: true},

		{Pattern: "POST /v1/hooks/{route}", serve: (*gateway).hook, Public: true},
		{Pattern: "GET /openapi.json", serve: (*gateway).serveOpenAPI, Public: true},
		{Pattern: "GET /livez", serve: (*gateway).live, Public: true},
		{Pattern: "GET /readyz", serve: (*gateway).ready, Public: true},
		{Pattern: "GET /healthz", serve: (*gateway).healthy, Public: true},
		{Pattern: "GET /{$}", serve: (*gateway).serveDashboard, Public: true},
		{Pattern: "GET " + dashboard.Prefix + "{path...}", serve: (*gateway).serveDashboard, Public: true},
	}
}

func (g *gateway) newMux() *http.ServeMux {
	mux := http.NewServeMux()
	for _, route := range Routes() {
		mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) {
			answer(w, r, func(c *call) error { return g.serveRoute(c, route) })
		})
	}
	return mux
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	host := hostName(r.Host)
	if label, ok := g.Ports.label(host); ok {
		answer(w, r, func(c *call) error { return g.serveSandboxOrigin(c, label) })
		return
	}
	if len(g.Hosts) > 0 && !slices.ContainsFunc(g.Hosts, func(own string) bool { return hostName(own) == host }) {
		// A page whose own name has been pointed at this address would otherwise share its origin.
		problem.Write(w, problem.New(http.StatusMisdirectedRequest, "unknown_host", "this gateway does not answer to the name %.255q", host))
		return
	}
	switch _, pattern := g.mux.Handler(r); {
	case pattern == "":
		problem.Write(w, g.noRoute(w, r))
	case uncleanPath.MatchString(r.URL.EscapedPath()) && !strings.Contains(pattern, "{port}"):
		// The mux would redirect it, and a PUT to files//tmp/x would end up in the workspace.
		problem.Write(w, problem.BadRequest("the path has an empty, . or .. segment; start a file's absolute path with %%2F"))
	default:
		g.mux.ServeHTTP(w, r)
	}
}

var uncleanPath = regexp.MustCompile(`//|/\.\.?(/|$)`)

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

func (g *gateway) serveRoute(c *call, route Route) error {
	if route.Public {
		return route.serve(g, c)
	}
	grant, err := g.authenticate(c.r)
	if err != nil {
		return err
	}
	if err := g.admit(c, grant); err != nil {
		return err
	}
	if strings.Contains(route.Pattern, "{session}") {
		if err := c.reach(c.r.PathValue("session")); err != nil {
			return err
		}
	}
	if !route.foreign {
		c.w.Header().Set("Cache-Control", "no-store")
		c.w.Header().Set("X-Content-Type-Options", "nosniff")
		if err := c.readQuery(route.Query); err != nil {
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
