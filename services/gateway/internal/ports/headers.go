package ports

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// withhold takes the gateway's credentials out of a request.
func (c Config) withhold(header http.Header, target Target) {
	if header["Authorization"] = slices.DeleteFunc(header["Authorization"], c.hasToken); len(header["Authorization"]) == 0 {
		header.Del("Authorization")
	}
	var cookies []string
	for pair := range strings.SplitSeq(strings.Join(header.Values("Cookie"), ";"), ";") {
		// On a shared origin, no cookie is the sandbox's.
		if pair = strings.TrimSpace(pair); pair != "" && !target.sharesOrigin() && !c.ownsCookie(pair) {
			cookies = append(cookies, pair)
		}
	}
	if header.Del("Cookie"); len(cookies) > 0 {
		header.Set("Cookie", strings.Join(cookies, "; "))
	}
}

// hasToken looks under any scheme, since a token that is sent wrongly is no less good.
func (c Config) hasToken(authorization string) bool {
	user, password, _ := (&http.Request{Header: http.Header{"Authorization": {authorization}}}).BasicAuth()
	_, credential, _ := strings.Cut(authorization, " ")
	return slices.ContainsFunc([]string{authorization, strings.TrimSpace(credential), user, password}, c.IsToken)
}

func (c Config) ownsCookie(pair string) bool {
	// A browser sends a cookie with no name as its value alone, which can look like any pair.
	name, _, _ := strings.Cut(strings.TrimLeft(pair, "= \t"), "=")
	return slices.ContainsFunc(c.Cookies, func(own string) bool { return strings.EqualFold(own, strings.TrimSpace(name)) })
}

// originWide are the response headers that act on a whole origin, or make a browser do something in its name.
var originWide = []string{
	"Accept-Ch", "Content-Security-Policy-Report-Only", "Critical-Ch", "Nel",
	"Refresh", "Report-To", "Reporting-Endpoints", "Service-Worker-Allowed", "Set-Cookie", "Set-Login",
	"Speculation-Rules", "Use-As-Dictionary", "Www-Authenticate",
}

// beyondOrigin are those that reach other hosts, or that a proxy in front of the gateway would obey.
var beyondOrigin = []string{
	"Alt-Svc", "Clear-Site-Data", "Origin-Agent-Cluster", "Set-Cookie2", "Strict-Transport-Security",
	"X-Accel-Redirect", "X-Accel-Expires", "X-Sendfile",
}

// screen takes out of a sandbox's response what could act on anything but the sandbox's own pages.
func (c Config) screen(header http.Header, target Target) {
	for name := range header {
		shared := slices.Contains(originWide, name) || strings.HasPrefix(name, "Access-Control-")
		if slices.Contains(beyondOrigin, name) || shared && target.sharesOrigin() {
			delete(header, name)
		}
	}
	if location := header.Get("Location"); location != "" {
		header.Set("Location", relocate(location, target))
	}
	if !target.sharesOrigin() {
		if c.confineCookies(header); target.Framed {
			fitFrame(header)
		}
		return
	}
	header.Set("Content-Security-Policy", "sandbox")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	// Tenants have the same paths.
	header.Set("Cache-Control", "no-store")
}

// confineCookies keeps each cookie to the host that set it.
func (c Config) confineCookies(header http.Header) {
	cookies := header.Values("Set-Cookie")
	header.Del("Set-Cookie")
	for _, cookie := range cookies {
		parts := strings.Split(cookie, ";")
		if c.ownsCookie(parts[0]) {
			continue
		}
		attributes := without(parts[1:], "Domain")
		header.Add("Set-Cookie", strings.Join(parts[:1+len(attributes)], ";"))
	}
}

// ownAddress is how a server names itself when it does not go by the Host header.
var ownAddress = regexp.MustCompile(`^http://(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):([0-9]+)(?:/|$|([?#]))`)

// relocate makes a redirect to the server's own address or root lead to where the client reaches it.
func relocate(location string, target Target) string {
	if own := ownAddress.FindStringSubmatch(location); own != nil && own[1] == strconv.Itoa(target.Port) {
		location = "/" + own[2] + location[len(own[0]):]
	} else if !target.sharesOrigin() || !strings.HasPrefix(location, "/") || strings.HasPrefix(location, "//") {
		return location
	}
	if target.sharesOrigin() && strings.HasPrefix(location, target.Prefix+"/") {
		return location
	}
	return target.Origin + target.Prefix + location
}
