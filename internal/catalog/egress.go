package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"net/textproto"
	"net/url"
	"path"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lullwake/lullwake/internal/allowlist"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	defaultMaxConnections = 256
	maxMaxConnections     = 10_000
)

var (
	httpToken = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
	// framingHeader matches those that HTTP itself uses, which would not reach the upstream as written.
	framingHeader = regexp.MustCompile(`^(Host|Connection|Keep-Alive|Upgrade|Te|Trailer|Expect|Transfer-Encoding|Content-Length|Proxy-.*)$`)
	// takenVariable matches those that the worker sets for the proxy, and Lullwake's own.
	takenVariable = regexp.MustCompile(`^((?i:(https?|all|no)_proxy)|LULLWAKE_.*)$`)
	// runTogether matches two fields with nothing between them that a name cannot have.
	runTogether = regexp.MustCompile(`\}[A-Za-z0-9_-]*\{`)
)

// Egress is what a profile's sandboxes may reach through the proxy.
type Egress struct {
	Allow         allowlist.List
	PrivateRanges allowlist.Ranges
	// MaxConnections bounds a session's tunnels and requests in flight, at each broker.
	MaxConnections int
	// Routes are by name.
	Routes map[string]Route
}

// Route is a credential route: the proxy adds a secret that the sandbox never has.
type Route struct {
	// Variable gets the route's base URL in the sandbox.
	Variable string
	// Placeholder, if set, is a variable that gets a dummy value, for clients that insist on a key.
	Placeholder string

	// Upstream is reached over TLS. Path is escaped, and has no final slash.
	Upstream allowlist.Target
	Path     string
	// CAFile, if set, takes the place of the system's roots.
	CAFile string
	// The first of SecretFiles that exists holds the secret.
	SecretFiles []SecretFile
	// Header gets the secret, after Scheme if there is one. With a Username, it is basic authentication.
	Header, Scheme, Username string
}

// SecretFile is a path that may have {tenant} and {session} in it.
type SecretFile string

// For returns the path for a session. Neither of its names can have a dot or a slash.
func (f SecretFile) For(address events.Address) string {
	return strings.ReplaceAll(strings.ReplaceAll(string(f), "{tenant}", address.Tenant), "{session}", address.Session)
}

func egress(into **Egress) decoder {
	return func(n *yaml.Node) error {
		e := &Egress{MaxConnections: defaultMaxConnections, Routes: map[string]Route{}}
		*into = e
		return decodeFields(n, fields{
			"allow":          scalars(&e.Allow, allowlist.ParseEntry),
			"privateRanges":  scalars(&e.PrivateRanges, allowlist.ParseRange),
			"maxConnections": count(&e.MaxConnections, maxMaxConnections),
			"routes":         eachNamed(e.decodeRoute),
		})
	}
}

func (eg *Egress) decodeRoute(e entry) error {
	r := Route{Header: "Authorization"}
	if err := decodeFields(e.value, fields{
		"upstream":    scalar(&r, func(text string) (Route, error) { return r.withUpstream(text) }),
		"variable":    routeVariable(&r.Variable),
		"placeholder": routeVariable(&r.Placeholder),
		"caFile":      word(&r.CAFile),
		"secretFile":  listOf(&r.SecretFiles, secretFile),
		"header":      scalar(&r.Header, parseHeader),
		"scheme":      scalar(&r.Scheme, parseToken),
		"username":    word(&r.Username),
	}); err != nil {
		return err
	}
	if err := needs(e, "upstream", "variable", "secretFile"); err != nil {
		return err
	}
	switch {
	case r.Variable == r.Placeholder:
		return errorAt(e.key, "%q has %s as both its variable and its placeholder", e.key.Value, r.Variable)
	case r.Username != "" && (has(e.value, "header") || r.Scheme != ""):
		return errorAt(e.key, "%q has a username, which is for basic authentication and takes no header or scheme", e.key.Value)
	case strings.Contains(r.Username, ":"):
		return errorAt(e.key, "the username of %q must have no colon; the password goes in the secretFile", e.key.Value)
	case r.Username != "":
		r.Scheme = "Basic"
	case r.Header == "Authorization":
		r.Scheme = cmp.Or(r.Scheme, "Bearer")
	}
	for name, other := range eg.Routes {
		if r.Variable == other.Variable || r.Variable == other.Placeholder || r.Placeholder == other.Variable {
			return errorAt(e.key, "%q sets a variable that %q sets too", e.key.Value, name)
		}
	}
	eg.Routes[e.key.Value] = r
	return nil
}

// withUpstream does not quote a bad URL, which may have a password.
func (r Route) withUpstream(text string) (Route, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" || u.Host == "" || u.User != nil || strings.ContainsAny(text, "?#{}") {
		return r, errors.New("want an https URL with no user, query or braces, such as https://api.example.com/v1")
	}
	if plain := strings.TrimSuffix(u.Path, "/"); plain != "" && (plain == "/" || plain != path.Clean(plain)) {
		return r, fmt.Errorf("the path %q has dots or an empty segment", u.Path)
	}
	r.Path = strings.TrimSuffix(u.EscapedPath(), "/")
	r.Upstream, err = allowlist.ParseTarget(u.Hostname(), cmp.Or(u.Port(), "443"))
	return r, err
}

func routeVariable(into *string) decoder {
	return func(n *yaml.Node) error {
		err := variable(into)(n)
		if err == nil && takenVariable.MatchString(*into) {
			err = fmt.Errorf("%s is for Lullwake to set", *into)
		}
		return err
	}
}

func secretFile(into *SecretFile) decoder {
	return quotedIfBraced(scalar(into, func(text string) (SecretFile, error) {
		switch {
		case text == "" || strings.ContainsAny(SecretFile(text).For(events.Address{Tenant: "t", Session: "s"}), "{}"):
			return "", fmt.Errorf("%q is not a path whose only fields are {tenant} and {session}", text)
		case strings.Contains(text, "{session}") && !strings.Contains(text, "{tenant}"):
			return "", fmt.Errorf("%q needs {tenant} too, since any tenant can give a session any name", text)
		case runTogether.MatchString(text):
			return "", fmt.Errorf("%q needs a slash or a dot between its fields, or a-b and c would be the same as a and b-c", text)
		}
		return SecretFile(text), nil
	}))
}

// parseToken does not quote a bad value, which may have the secret in it.
func parseToken(text string) (string, error) {
	if !httpToken.MatchString(text) {
		return "", errors.New("want one word of A-Z, a-z, 0-9, _ and -")
	}
	return text, nil
}

func parseHeader(text string) (string, error) {
	header, err := parseToken(textproto.CanonicalMIMEHeaderKey(text))
	if framingHeader.MatchString(header) {
		err = fmt.Errorf("%s cannot carry a secret", header)
	}
	return header, err
}
