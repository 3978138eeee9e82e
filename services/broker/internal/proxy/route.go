package proxy

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/lullwake/lullwake/internal/allowlist"
	"github.com/lullwake/lullwake/internal/catalog"
)

// maxDecodings is more than any chain of servers decodes a path.
const maxDecodings = 4

var (
	// routeMethods leaves out TRACE and its like, whose answer is the request.
	routeMethods = []string{
		http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions,
	}
	// dropped are the headers with which a caller could be someone else, or get another method, host
	// or path than was checked.
	dropped = []string{
		"authorization", "cookie", "api-key", "x-api-key", "x-goog-api-key", "x-auth-token", "private-token", "job-token",
		"x-http-method", "x-http-method-override", "x-method-override", "x-original-url", "x-rewrite-url", "x-host", "referer",
	}
	escape = regexp.MustCompile(`%[0-9a-fA-F]{2}|%[uU][0-9a-fA-F]{4}`)
	// Servers variously end a segment at a backslash, a semicolon or the start of a query, and trim spaces.
	dotSegment = regexp.MustCompile(`[/\\] *\.[. ]*([/\\;?#]|$)`)
)

func (x *exchange) serveRoute() *refusal {
	route := x.egress.Routes[x.route]
	if !slices.Contains(routeMethods, x.r.Method) {
		return deny(reasonBadRequest, "a route takes only %s", strings.Join(routeMethods, ", "))
	}
	escaped := route.Path + x.rest
	path, err := url.PathUnescape(escaped)
	if err != nil || mayEscape(x.rest) {
		return deny(reasonBadRequest, "the path could lead out of the route: it has a segment of dots, a control character or an odd encoding")
	}
	secret, refused := x.readSecret(route)
	if refused != nil {
		return refused
	}
	roots, err := x.proxy.roots.read(x.proxy.options.Catalog, route.CAFile)
	if err != nil {
		return deny(reasonUnavailable, "the proxy cannot use the caFile of the route %q", x.route).because(err)
	}
	return x.forward(passage{
		scheme: "https",
		roots:  roots,
		request: func(out *http.Request) {
			out.URL.Path, out.URL.RawPath, out.Trailer = path, escaped, nil
			x.dropCredentials(out.Header, route)
			acceptOnlyGzip(out.Header)
			out.Header.Set(route.Header, secret.header)
		},
		answer: func(answer *http.Response) {
			x.relocate(answer, route)
			secret.maskBody(answer)
		},
		header: secret.maskHeader,
	})
}

// mayEscape reports whether any server might read an escaped path as leading upwards.
func mayEscape(path string) bool {
	for range maxDecodings + 1 {
		if !utf8.ValidString(path) || strings.ContainsFunc(path, unicode.IsControl) || dotSegment.MatchString(path) {
			return true
		}
		// Unlike the library, a lenient server goes on past a stray percent sign.
		decoded := norm.NFKC.String(escape.ReplaceAllStringFunc(path, unescape))
		if decoded == path {
			return false
		}
		path = decoded
	}
	return true
}

func unescape(code string) string {
	n, _ := strconv.ParseUint(strings.TrimLeft(code, "%uU"), 16, 16)
	if len(code) == len("%00") {
		return string([]byte{byte(n)})
	}
	return string(rune(n))
}

func (x *exchange) dropCredentials(header http.Header, route catalog.Route) {
	// Some servers take an underscore for a dash.
	plain := func(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }
	own := plain(route.Header)
	hasKey := func(value string) bool { return x.key != "" && strings.Contains(value, x.key) }
	for given, values := range header {
		name := plain(given)
		if name == own || slices.Contains(dropped, name) || strings.HasPrefix(name, "x-forwarded-") || slices.ContainsFunc(values, hasKey) {
			delete(header, given)
		}
	}
}

// relocate points a Location that is under the upstream's URL back at the route. Any other is made
// whole, so that the client asks for it on its own account.
func (x *exchange) relocate(answer *http.Response, route catalog.Route) {
	to, err := answer.Location()
	if err != nil {
		return
	}
	target, _ := allowlist.ParseTarget(to.Hostname(), cmp.Or(to.Port(), "443"))
	rest, under := strings.CutPrefix(to.EscapedPath(), route.Path)
	if to.Scheme == "https" && target == route.Upstream && under && (rest == "" || rest[0] == '/') {
		tail := url.URL{RawQuery: to.RawQuery, Fragment: to.Fragment}
		answer.Header.Set("Location", x.base+rest+tail.String())
	} else if given, _ := url.Parse(answer.Header.Get("Location")); !given.IsAbs() {
		answer.Header.Set("Location", to.String())
	}
}
