package gateway

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

func isFrame(r *http.Request) bool {
	return r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Mode") == "navigate" && r.Header.Get("Sec-Fetch-Dest") == "iframe"
}

// admitFrame judges a request from a stranger's page, which is let in only to fill a frame of one of
// the operator's origins. What the frame's page then asks for comes from its own origin.
func (g *gateway) admitFrame(c *call) error {
	if !isFrame(c.r) {
		return problem.Forbidden("a page from another origin may link to this one, and nothing more, unless it is the same session's")
	}
	// Another sandbox's page is of the same site, and must not get in by hiding its address.
	hidden := c.r.Referer() == "" && c.r.Header.Get("Sec-Fetch-Site") == "cross-site" && len(g.FrameOrigins) > 0
	if from, err := url.Parse(c.r.Referer()); !hidden && (err != nil || !slices.Contains(g.FrameOrigins, from.Scheme+"://"+from.Host)) {
		return problem.Forbidden("a page from another origin may frame this one only if it is among the gateway's --frame-origins")
	}
	// The browser knows every page around the frame, and has the last word.
	c.w.Header().Set("Content-Security-Policy", "frame-ancestors 'self' "+strings.Join(g.FrameOrigins, " "))
	return nil
}
