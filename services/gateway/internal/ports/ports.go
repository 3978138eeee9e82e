// Package ports proxies HTTP and WebSocket to servers in sandboxes.
package ports

import (
	"net/http"

	"github.com/lullwake/lullwake/pkg/client"
)

// Config names the gateway's credentials, which no sandbox may see or set. Authorization is one always.
type Config struct {
	Cookies         []string
	QueryParameters []string
}

// Target is where an authenticated request goes.
type Target struct {
	Session *client.Session
	Port    int
	// Prefix is the start of the path that names the target, with no slash at its end. It is
	// empty in the host-based form, where the sandbox's pages have an origin to themselves.
	Prefix string
}

// Proxy keeps connections to sandboxes between requests.
type Proxy struct{}

// New returns a proxy, which the caller must close.
func New(config Config) *Proxy { return &Proxy{} }

// Serve answers r from the target, waking its session if need be.
func (p *Proxy) Serve(w http.ResponseWriter, r *http.Request, target Target) {
	w.WriteHeader(http.StatusNotImplemented)
}

// Close drops the idle connections.
func (p *Proxy) Close() {}
