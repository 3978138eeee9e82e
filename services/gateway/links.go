package gateway

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/auth"
	"github.com/lullwake/lullwake/services/gateway/internal/ports"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// A browser gets into a sandbox's origin by a link, whose ticket is exchanged for a cookie. Both
// are sealed for that one host.

const (
	linkTTL   = 2 * time.Minute
	enterPath = "/.lullwake/enter"

	// A browser takes a __Host- cookie from its own host only, but needs HTTPS for it.
	portCookie       = "lullwake-port"
	securePortCookie = "__Host-" + portCookie
	// maxCookies bounds the work for cookies of the same name, which a sibling may have set.
	maxCookies = 8
)

// ticketPurpose covers all of the link, so that no part of it can be changed.
func ticketPurpose(label string, link url.Values) string {
	return strings.Join([]string{"ticket", label, link.Get("until"), link.Get("to")}, " ")
}

func cookiePurpose(label string) string { return "cookie " + label }

func (g *gateway) makeLink(c *call) error {
	var request struct {
		Port int              `json:"port"`
		Path string           `json:"path"`
		TTL  *events.Duration `json:"ttl"`
	}
	if g.Ports.String() == "" {
		return problem.New(http.StatusNotImplemented, "no_ports_origin", "this gateway has no --ports-origin, so browsers cannot reach sandboxes")
	}
	if err := c.readJSON(&request, `{"port": 3000, "path": "/"}`); err != nil {
		return err
	}
	if request.Port < 1 || request.Port > math.MaxUint16 {
		return problem.BadRequest("the port must be a number from 1 to 65535")
	}
	if _, err := url.Parse(request.Path); err != nil || request.Path != "" && request.Path[0] != '/' {
		return problem.BadRequest("the path must be that of a URL, and start with /")
	}
	visit, err := c.narrow(request.TTL)
	if err != nil {
		return err
	}
	label, ticket := labelOf(c.session.Address(), request.Port), visit.Narrow(visit.Session, linkTTL)
	link := url.Values{"to": {cmp.Or(request.Path, "/")}, "until": {strconv.FormatInt(visit.Expires.Unix(), 10)}}
	sealed, err := g.authority.Seal(ticketPurpose(label, link), ticket)
	if err != nil {
		return err
	}
	link.Set("ticket", sealed)
	return c.reply(http.StatusOK, struct {
		URL       string    `json:"url"`
		Origin    string    `json:"origin"`
		ExpiresAt time.Time `json:"expiresAt"`
	}{g.Ports.of(label) + enterPath + "?" + link.Encode(), g.Ports.of(label), ticket.Expires})
}

func (g *gateway) portCookie() string {
	if g.Ports.scheme == "https" {
		return securePortCookie
	}
	return portCookie
}

// serveSandboxOrigin serves a host that is a sandbox's. None of the gateway's routes are there.
func (g *gateway) serveSandboxOrigin(c *call, label string) error {
	if c.r.URL.Path == enterPath {
		return g.exchangeTicket(c, label)
	}
	if !g.mayAsk(c.r, label) {
		return problem.Forbidden("a page from another origin may link to this one, and nothing more, unless it is the same session's")
	}
	grant, err := g.openCookie(c.r, label)
	if err != nil && g.Ports.sameSession(label, c.r.Header.Get("Origin")) {
		return answerSibling(c)
	} else if err != nil {
		return err
	}
	if err := g.admit(c, grant, g.gate.portCalls); err != nil {
		return err
	}
	if err := errors.Join(c.reach(grant.Session), g.holdStream(c)); err != nil {
		return err
	}
	number, _, _ := strings.Cut(label, "-")
	port, _ := strconv.Atoi(number) // The cookie was sealed for this label.
	// Rules out document.domain, by which two siblings could share an origin.
	c.w.Header().Set("Origin-Agent-Cluster", "?1")
	g.proxy.Serve(c.w, c.r, ports.Target{Session: c.session, Port: port, Origin: g.Ports.of(label)})
	return nil
}

func (g *gateway) exchangeTicket(c *call, label string) error {
	link := c.r.URL.Query()
	grant, err := g.authority.Open(ticketPurpose(label, link), link.Get("ticket"))
	until, malformed := strconv.ParseInt(link.Get("until"), 10, 64)
	if err := cmp.Or(err, malformed); err != nil {
		return problem.New(http.StatusUnauthorized, "unauthorized", "this link is no good, so get a new one: %v", err)
	}
	grant.Expires = time.Unix(until, 0)
	sealed, err := g.authority.Seal(cookiePurpose(label), grant)
	if err != nil {
		return err
	}
	http.SetCookie(c.w, &http.Cookie{
		Name: g.portCookie(), Value: sealed, Path: "/", Expires: grant.Expires,
		HttpOnly: true, Secure: g.Ports.scheme == "https", SameSite: http.SameSiteLaxMode,
	})
	c.w.Header().Set("Cache-Control", "no-store")
	c.w.Header().Set("Referrer-Policy", "no-referrer")
	// With the origin in front, a path such as //elsewhere stays a path.
	c.w.Header().Set("Location", g.Ports.of(label)+link.Get("to"))
	c.w.WriteHeader(http.StatusSeeOther)
	return nil
}

func (g *gateway) openCookie(r *http.Request, label string) (auth.Grant, error) {
	cookies := r.CookiesNamed(g.portCookie())
	for _, cookie := range cookies[:min(len(cookies), maxCookies)] {
		if grant, err := g.authority.Open(cookiePurpose(label), cookie.Value); err == nil {
			return grant, nil
		}
	}
	return auth.Grant{}, problem.New(http.StatusUnauthorized, "unauthorized", "open a new link to this port: POST /v1/sessions/{session}/links makes one")
}
