package gateway

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	corsMethods = "GET, HEAD, POST, PUT, DELETE"
	corsExposed = "Accept-Ranges, Content-Disposition, Content-Length, Content-Range, ETag, Lullwake-Id, Lullwake-Mode, Retry-After"
	corsSeconds = "600"
)

// Origins are the web origins whose pages may call the API, or frame a port. It is the value of a flag.
type Origins []string

// Set adds origins, separated by commas.
func (o *Origins) Set(list string) error {
	for origin := range strings.FieldsFuncSeq(strings.ToLower(list), func(r rune) bool { return r == ',' || r == ' ' }) {
		origin = strings.TrimSuffix(origin, "/")
		u, err := url.Parse(origin)
		if err != nil || defaultPorts[u.Scheme] == "" || u.Hostname() == "" || origin != u.Scheme+"://"+u.Host || strings.ContainsAny(origin, "*;'") {
			return errors.New("must be origins like https://app.example.com, with no path or wildcard")
		}
		*o = append(*o, strings.TrimSuffix(origin, defaultPorts[u.Scheme]))
	}
	return nil
}

// Type names the kind of value in a usage message.
func (o *Origins) Type() string { return "origins" }

func (o *Origins) String() string { return strings.Join(*o, ",") }

// shareWithOrigin lets a page of a named origin read the answer, and reports whether the request was
// a preflight, which it has answered. The page brings a token, so it is never allowed cookies.
func (g *gateway) shareWithOrigin(w http.ResponseWriter, r *http.Request, pattern string) (answered bool) {
	// What a sandbox's server answers is for that server to share.
	if !strings.HasPrefix(r.URL.Path, "/v1/") || strings.Contains(pattern, "/ports/") {
		return false
	}
	header, origin := w.Header(), r.Header.Get("Origin")
	preflight := r.Method == http.MethodOptions && r.Header.Get("Access-Control-Request-Method") != ""
	if len(g.CORSOrigins) > 0 {
		header.Add("Vary", "Origin")
	}
	if !slices.Contains(g.CORSOrigins, origin) {
		if preflight {
			problem.Write(w, unnamedOrigin(origin))
		}
		return preflight
	}
	header.Set("Access-Control-Allow-Origin", origin)
	if !preflight {
		header.Set("Access-Control-Expose-Headers", corsExposed)
		return false
	}
	header.Set("Access-Control-Allow-Methods", corsMethods)
	header["Access-Control-Allow-Headers"] = r.Header.Values("Access-Control-Request-Headers")
	header.Set("Access-Control-Max-Age", corsSeconds)
	w.WriteHeader(http.StatusNoContent)
	return true
}

func unnamedOrigin(origin string) error {
	return problem.Forbidden("the origin %.200q is not among the gateway's --cors-origins", origin)
}
