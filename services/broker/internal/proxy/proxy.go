// Package proxy is the egress proxy: the one way out of a sandbox.
package proxy

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"net/http"
	"net/netip"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/lobby"
	"github.com/lullwake/lullwake/pkg/events"
)

// Resolver looks up names. A [net.Resolver] is one.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Options are what a proxy needs.
type Options struct {
	Callers  Callers
	Catalog  *catalog.Catalog
	Resolver Resolver
	// Report publishes a denial. The proxy limits the rate, and calls it off the request's path.
	Report func(context.Context, events.Address, events.EgressDenied) error
	// Recheck is how often what is open is checked again. Zero is a quarter of a second.
	Recheck time.Duration
}

// limits are the same for every proxy, except in tests.
type limits struct {
	// identify is how long Callers may take, before that counts as not being able to tell.
	identify time.Duration
	// header is how long a client has to send a request's header, and stall how long it may then
	// hold up a body, in either direction.
	header, stall time.Duration
	// lobby is the memory for connections that have no request on them, and so count against no session.
	lobby int
	// denialGap is the time between a session's denial events, once it has used up its burst.
	denialGap time.Duration
}

// Proxy is an [http.Handler]. It must get requests as they came, with no [http.ServeMux] before it.
type Proxy struct {
	ctx      context.Context
	log      *zerolog.Logger
	options  Options
	limits   limits
	sessions sessions
	roots    roots
	// publicRoots is nil, which stands for the system's, except in tests.
	publicRoots *x509.CertPool
}

// New returns a proxy that logs to ctx's logger, and cuts everything when ctx ends.
func New(ctx context.Context, options Options) *Proxy {
	options.Recheck = cmp.Or(options.Recheck, 250*time.Millisecond)
	p := &Proxy{
		ctx: ctx, log: zerolog.Ctx(ctx), options: options,
		sessions: sessions{known: map[events.Address]*session{}}, roots: roots{byFile: map[string]parsedRoots{}},
		limits: limits{identify: 2 * time.Second, header: 10 * time.Second, stall: 2 * time.Minute, lobby: lobby.Room, denialGap: time.Second},
	}
	go p.sessions.sweepUntil(ctx)
	return p
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := p.begin(w, r)
	defer x.end()
	if refused := x.serve(); refused != nil {
		x.refuse(refused)
	}
}

// serve tells an unknown caller nothing else, not even that its request is malformed.
func (x *exchange) serve() *refusal {
	var malformed, refused *refusal
	x.ask, malformed = readAsk(x.r)
	if x.caller, refused = x.identify(); refused != nil {
		return refused
	}
	x.session = x.proxy.sessions.get(x.caller.Address)
	if malformed != nil {
		return malformed
	}
	if x.r.Method == http.MethodConnect && x.target == routeTarget {
		return x.openRouteTunnel()
	}
	if x.egress, refused = x.permitted(x.ask); refused != nil {
		route, ok := x.asRoute(x.r)
		if !ok {
			return refused
		}
		if x.egress, _ = x.permitted(route); x.egress == nil {
			return refused
		}
		x.ask = route
	}
	if !x.session.enter(x.egress.MaxConnections) {
		return deny(reasonTooMany, "the session has %d connections open, which is the most that its profile allows", x.egress.MaxConnections)
	}
	defer x.session.leave()
	defer lobby.Admit(x.ctx)()

	if x.route != "" {
		x.target = x.egress.Routes[x.route].Upstream
	}
	x.watch()
	switch {
	case x.route != "":
		return x.serveRoute()
	case x.r.Method == http.MethodConnect:
		return x.serveTunnel()
	}
	return x.servePlain()
}

func (x *exchange) identify() (Caller, *refusal) {
	ctx, cancel := context.WithTimeout(x.ctx, x.proxy.limits.identify)
	defer cancel()
	caller, err := x.proxy.options.Callers.Identify(ctx, x.from, x.key)
	switch {
	case errors.Is(err, ErrUnknown):
		return Caller{}, deny(reasonUnknownCaller, "%v", err)
	case err != nil:
		return Caller{}, deny(reasonUnavailable, "the proxy cannot tell who is calling just now; try again").because(err)
	}
	return caller, nil
}

// permitted returns the caller's rules as they are now, if they allow what it asks for.
func (x *exchange) permitted(a ask) (*catalog.Egress, *refusal) {
	profile, err := x.proxy.options.Catalog.Resolve(x.caller.Tenant, x.caller.Profile)
	switch {
	case err != nil:
		return nil, deny(reasonNotAllowed, "the session's profile is gone: %v", err)
	case profile.Egress == nil:
		return nil, deny(reasonNotAllowed, "the profile %q allows no egress", profile.Name)
	case a.route != "":
		if _, ok := profile.Egress.Routes[a.route]; !ok {
			return nil, deny(reasonUnknownRoute, "the profile %q has no route %q", profile.Name, a.route)
		}
	case !profile.Egress.Allow.Allows(a.target):
		return nil, deny(reasonNotAllowed, "%s is not on the allow-list of the profile %q", a.target, profile.Name)
	}
	return profile.Egress, nil
}

// Caller is the session that a request comes from.
type Caller struct {
	events.Address
	Profile string
	// Grant names the identity, or the session's life under a key. What is open under one grant is
	// cut when the caller turns out to have another.
	Grant string
}

// Callers says who is calling. The proxy asks at each request, and again and again while a
// connection is open, so the answers have to be cached.
type Callers interface {
	// Identify goes by the key if there is one, and otherwise by the source address. Its error wraps
	// [ErrUnknown] if the caller is nobody. Any other means that it cannot tell. It must return when
	// ctx ends.
	Identify(ctx context.Context, from netip.Addr, key string) (Caller, error)
}

// ErrUnknown marks a caller with no live identity and no good key.
var ErrUnknown = errors.New("unknown caller")
