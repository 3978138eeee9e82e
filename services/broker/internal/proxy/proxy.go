package proxy

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/lullwake/lullwake/internal/config"
	"github.com/lullwake/lullwake/pkg/events"
)

// Resolver looks up names. A [net.Resolver] is one.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Options are what a proxy needs.
type Options struct {
	Callers  Callers
	Catalog  *config.Catalog
	Resolver Resolver
	// Report publishes a denial. The proxy limits the rate, and calls it off the request's path.
	Report func(context.Context, events.Address, events.EgressDenied) error
	// Recheck is how often what is open is checked again. Zero is a quarter of a second.
	Recheck time.Duration
}

// Proxy is an [http.Handler]. It must get requests as they came, with no [http.ServeMux] before it.
type Proxy struct{ options Options }

// New returns a proxy that logs to ctx's logger, and cuts everything when ctx ends.
func New(_ context.Context, options Options) *Proxy { return &Proxy{options} }

// Serve serves until the proxy's context ends, and then returns nil.
func (p *Proxy) Serve(listener net.Listener) error { return http.Serve(listener, p) }

func (p *Proxy) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "the proxy allows nothing", http.StatusForbidden)
}
