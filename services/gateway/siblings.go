package gateway

import (
	"net/http"

	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// mayAsk reports whether a request comes from the session's own pages, or is the user going there.
// Sandboxes are all one site, so SameSite does not keep the cookie from another session's requests.
func (g *gateway) mayAsk(r *http.Request, label string) bool {
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	switch {
	case site == "same-origin", site == "none", g.Ports.sameSession(label, origin):
		return true
	case origin == "" && (site == "" || g.Ports.sameSession(label, r.Referer())):
		// A client that is no browser has neither, and an image or a frame only a referrer.
		return true
	}
	return site != "" && r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Mode") == "navigate" && r.Header.Get("Sec-Fetch-Dest") == "document"
}

// answerSibling answers a request without a cookie from a page at another of the session's ports.
//
// A browser sends no cookie with a preflight, and anyone can forge an Origin, so the app cannot be
// asked. The request that follows has the cookie, and the browser holds its answer to the app's CORS.
func answerSibling(c *call) error {
	header, method := c.w.Header(), c.r.Header.Get("Access-Control-Request-Method")
	header.Set("Access-Control-Allow-Origin", c.r.Header.Get("Origin"))
	header.Set("Access-Control-Allow-Credentials", "true")
	header.Set("Cache-Control", "no-store")
	if c.r.Method != http.MethodOptions || method == "" {
		return problem.New(http.StatusUnauthorized, "unauthorized", "open a link to this port too, and fetch with credentials: 'include'")
	}
	header.Set("Access-Control-Allow-Methods", method)
	header["Access-Control-Allow-Headers"] = c.r.Header.Values("Access-Control-Request-Headers")
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}
