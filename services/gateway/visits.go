package gateway

import (
	"errors"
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
// are sealed for that one host, and for the link's terms.

const (
	enterPath = "/.lullwake/enter"

	// portCookie is for a page in a window of its own, and frameCookie for one in another site's frame.
	portCookie, frameCookie = "lullwake-port", "lullwake-frame"
	// A browser takes a cookie with this prefix from its own host only, but needs HTTPS for it.
	hostOnly = "__Host-"
	// maxCookies bounds the work for cookies of the same name, which a sibling may have set.
	maxCookies = 8
	// termsEnd parts a cookie's sealed grant from the terms after it.
	termsEnd = "~"
)

var ownCookies = []string{portCookie, frameCookie, hostOnly + portCookie, hostOnly + frameCookie}

// terms are what a link was made with, besides its grant.
type terms struct {
	// link is the id of a lasting link.
	link      string
	localhost bool
}

func termsIn(values url.Values) terms {
	return terms{link: values.Get("link"), localhost: values.Has("localhost")}
}

func (t terms) values() url.Values {
	values := url.Values{}
	if t.link != "" {
		values.Set("link", t.link)
	}
	if t.localhost {
		values.Set("localhost", "true")
	}
	return values
}

// ticketPurpose covers all of the link, so that no part of it can be changed.
func ticketPurpose(label string, link url.Values) string {
	return strings.Join([]string{"ticket" + termsIn(link).values().Encode(), label, link.Get("until"), link.Get("to")}, " ")
}

func cookiePurpose(label string, t terms) string { return "cookie" + t.values().Encode() + " " + label }

func (g *gateway) cookieName(framed bool) string {
	name := portCookie
	if framed {
		name = frameCookie
	}
	if g.Ports.scheme == "https" {
		return hostOnly + name
	}
	return name
}

// visit is what a cookie allows.
type visit struct {
	auth.Grant
	terms
	framed bool
}

func (v visit) address() events.Address { return events.Address{Tenant: v.Tenant, Session: v.Session} }

// serveSandboxOrigin serves a host that is a sandbox's. None of the gateway's routes are there.
func (g *gateway) serveSandboxOrigin(c *call, label string) error {
	if c.via = events.ViaLink; ports.WantsPage(c.r) {
		c.writeError = ports.WritePage
	}
	if c.r.URL.Path == enterPath {
		return g.exchangeTicket(c, label)
	}
	if !g.mayAsk(c.r, label) {
		if err := g.admitFrame(c); err != nil {
			return err
		}
	}
	v, err := g.openCookie(c.r, label)
	if err != nil && g.Ports.sameSession(label, c.r.Header.Get("Origin")) {
		return answerSibling(c)
	} else if err != nil {
		return err
	}
	c.credential = v.link
	if err := g.admit(c, v.Grant, g.gate.portCalls); err != nil {
		return err
	}
	if err := errors.Join(c.reach(v.Session), g.holdStream(c)); err != nil {
		return err
	}
	if v.link != "" {
		openedAt, err := g.links.Check(c.within(backendTimeout), v.address(), v.link)
		if err != nil {
			return err
		}
		c.session = c.session.Pinned(openedAt)
		c.until(g.links.While(c.r.Context(), v.address(), v.link))
	}
	number, _, _ := strings.Cut(label, "-")
	port, _ := strconv.Atoi(number) // The cookie was sealed for this label.
	// Rules out document.domain, by which two siblings could share an origin.
	c.w.Header().Set("Origin-Agent-Cluster", "?1")
	g.proxy.Serve(c.w, c.r, ports.Target{Session: c.session, Port: port, Origin: g.Ports.of(label), Localhost: v.localhost, Framed: v.framed})
	return nil
}

func (g *gateway) exchangeTicket(c *call, label string) error {
	link := c.r.URL.Query()
	grant, err := g.authority.Open(ticketPurpose(label, link), link.Get("ticket"))
	if err != nil {
		return problem.New(http.StatusUnauthorized, "unauthorized", "this link is no good, so get a new one: %v", err)
	}
	v := visit{Grant: grant, terms: termsIn(link), framed: len(g.FrameOrigins) > 0 && isFrame(c.r)}
	if v.link == "" {
		until, _ := strconv.ParseInt(link.Get("until"), 10, 64) // The ticket was sealed for it.
		v.Expires = time.Unix(until, 0)
	} else {
		c.credential = v.link
		if err := g.enter(c, grant, g.gate.portCalls); err != nil {
			return err
		}
		// The cookie of a link that has ended must not take the place of one that holds.
		if _, err := g.links.Check(c.within(backendTimeout), v.address(), v.link); err != nil {
			return err
		}
		v.Grant = v.Narrow(v.Session, maxTTL)
	}
	if err := g.setCookie(c.w, label, v); err != nil {
		return err
	}
	c.w.Header().Set("Cache-Control", "no-store")
	if !isFrame(c.r) {
		// A frame is judged by its referrer.
		c.w.Header().Set("Referrer-Policy", "no-referrer")
	}
	// With the origin in front, a path such as //elsewhere stays a path.
	c.w.Header().Set("Location", g.Ports.of(label)+link.Get("to"))
	c.w.WriteHeader(http.StatusSeeOther)
	return nil
}

func (g *gateway) setCookie(w http.ResponseWriter, label string, v visit) error {
	value, err := g.authority.Conceal(cookiePurpose(label, v.terms), v.Grant)
	if err != nil {
		return err
	}
	cookie := &http.Cookie{
		Name: g.cookieName(v.framed), Value: strings.TrimSuffix(value+termsEnd+v.values().Encode(), termsEnd), Path: "/", Expires: v.Expires,
		HttpOnly: true, Secure: g.Ports.scheme == "https", SameSite: http.SameSiteLaxMode,
	}
	if v.framed {
		// The browser sends it only beneath the site that framed the link. It takes Secure from localhost too.
		cookie.SameSite, cookie.Secure, cookie.Partitioned = http.SameSiteNoneMode, true, true
	}
	http.SetCookie(w, cookie)
	return nil
}

func (g *gateway) openCookie(r *http.Request, label string) (visit, error) {
	for _, framed := range []bool{true, false} {
		cookies := r.CookiesNamed(g.cookieName(framed))
		for _, cookie := range cookies[:min(len(cookies), maxCookies)] {
			sealed, encoded, _ := strings.Cut(cookie.Value, termsEnd)
			values, _ := url.ParseQuery(encoded) // Other terms than were sealed open nothing.
			if grant, err := g.authority.Open(cookiePurpose(label, termsIn(values)), sealed); err == nil {
				return visit{Grant: grant, terms: termsIn(values), framed: framed}, nil
			}
		}
	}
	return visit{}, problem.New(http.StatusUnauthorized, "unauthorized", "open a new link to this port: POST /v1/sessions/{session}/links makes one")
}
