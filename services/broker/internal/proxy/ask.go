package proxy

import (
	"cmp"
	"net/http"
	"regexp"
	"strings"

	"github.com/lullwake/lullwake/internal/allowlist"
	"github.com/lullwake/lullwake/internal/identity"
)

var routePath = regexp.MustCompile(`^(` + identity.RoutePath + `([A-Za-z0-9_-]{1,128}))(/.*)?$`)

// usualPorts has the schemes that are forwarded. Busybox's wget leaves TLS to its proxy.
var usualPorts = map[string]string{"http": "80", "https": "443"}

// ask is what a request wants: a target, or a path under a route.
type ask struct {
	key    string
	target allowlist.Target
	route  string
	// base is the path of the route's base URL, and rest what follows it. Both are escaped.
	base, rest string
}

// readAsk gives the key even if it refuses the request.
func readAsk(r *http.Request) (a ask, _ *refusal) {
	// The library reads basic authentication only from the other header.
	credentials := http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}
	_, a.key, _ = credentials.BasicAuth()

	if inside, ok := r.Context().Value(routeTunnelKey{}).(routeTunnel); ok {
		return readRoute(r.URL.EscapedPath(), inside.key)
	}

	var err error
	switch {
	case isDirect(r), r.URL.Scheme == "http" && r.URL.Hostname() == identity.RouteHost:
		return readRoute(r.URL.EscapedPath(), a.key)
	case r.Method == http.MethodConnect:
		a.target, err = allowlist.ParseTarget(r.URL.Hostname(), r.URL.Port())
	case usualPorts[r.URL.Scheme] != "":
		a.target, err = allowlist.ParseTarget(r.URL.Hostname(), cmp.Or(r.URL.Port(), usualPorts[r.URL.Scheme]))
	default:
		return a, deny(reasonBadRequest, "the proxy forwards only http and https URLs; use CONNECT for anything else")
	}
	if err != nil {
		return a, deny(reasonBadRequest, "%v", err)
	}
	return a, nil
}

// isDirect reports whether the client takes the proxy for the server, as it does with a route.
func isDirect(r *http.Request) bool { return r.Method != http.MethodConnect && !r.URL.IsAbs() }

func readRoute(path, key string) (ask, *refusal) {
	a := ask{key: key}
	if keyed, ok := strings.CutPrefix(path, identity.KeyPath); ok {
		a.key, _, _ = strings.Cut(keyed, "/")
		a.base = identity.KeyPath + a.key
	}
	match := routePath.FindStringSubmatch(path[len(a.base):])
	if match == nil {
		return a, deny(reasonUnknownRoute, "this is an egress proxy, and the path is not under a route's base URL")
	}
	a.base, a.route, a.rest = a.base+match[1], match[2], match[3]
	return a, nil
}

// asRoute reads a request to be forwarded as one for a route, if its path is a route's. A client
// that ignores NO_PROXY, such as busybox's wget, asks the proxy to forward a route's URL to itself,
// under a host that the proxy does not know as its own.
func (a ask) asRoute(r *http.Request) (_ ask, ok bool) {
	if a.route != "" || r.Method == http.MethodConnect {
		return a, false
	}
	route, refused := readRoute(r.URL.EscapedPath(), a.key)
	return route, refused == nil && route.key == a.key
}
