package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/nats-io/nats.go"
	"k8s.io/utils/lru"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/lobby"
	"github.com/lullwake/lullwake/services/gateway/internal/auth"
	"github.com/lullwake/lullwake/services/gateway/internal/limit"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// maxProven bounds the tokens that are remembered as having been good.
const maxProven = 50_000

// portRateFactor allows for a development server's page, which may be thousands of modules.
const portRateFactor = 10

// rates count requests of one kind.
type rates struct {
	perSecond       int
	tenant, session *limit.Rate
}

func newRates(perSecond int) rates {
	return rates{perSecond, limit.NewRate(perSecond), limit.NewRate((perSecond + 1) / 2)}
}

// gate holds the counts that decide who is let in.
type gate struct {
	calls, portCalls              rates
	tenantStreams, sessionStreams *limit.Count
	// connections has one key.
	connections, tenantConnections, sessionConnections *limit.Count
	failures                                           *limit.Rate

	// proven tokens are still judged when their address has failed too often, so that one bad
	// client does not lock out the others behind its address.
	proven *lru.Cache
}

func newGate(l Limits) *gate {
	perTenant := max((l.Connections+1)/2, l.Streams)
	return &gate{
		calls: newRates(l.Rate), portCalls: newRates(portRateFactor * l.Rate),
		connections:       limit.NewCount(max(l.Connections, l.Streams)),
		tenantConnections: limit.NewCount(perTenant), sessionConnections: limit.NewCount((perTenant + 1) / 2),
		tenantStreams: limit.NewCount(l.Streams), sessionStreams: limit.NewCount((l.Streams + 1) / 2),
		failures: limit.NewRate(l.FailureRate), proven: lru.New(maxProven),
	}
}

var errTooManyFailures = problem.New(http.StatusTooManyRequests, "too_many_failures", "too many bad credentials have come from this address")

// bearerToken is empty if the request has none.
func bearerToken(r *http.Request, socket bool) string {
	switch scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); {
	case strings.EqualFold(scheme, "Bearer"):
		return strings.TrimSpace(token)
	case socket:
		// A browser may add an Authorization of its own, for a proxy.
		return strings.TrimSpace(socketToken(r))
	}
	return ""
}

func (g *gateway) authenticate(r *http.Request, socket bool) (auth.Grant, error) {
	token := bearerToken(r, socket)
	if token == "" {
		return auth.Grant{}, problem.New(http.StatusUnauthorized, "unauthorized", "send a token in the header Authorization: Bearer")
	}
	return g.judge(r, token, func() (auth.Grant, error) { return g.authority.Verify(r.Context(), token) })
}

// judge has a credential verified, unless it is new and comes from an address that has sent too many bad ones.
func (g *gateway) judge(r *http.Request, credential string, verify func() (auth.Grant, error)) (auth.Grant, error) {
	address, hash := g.clientAddress(r), catalog.HashToken(credential)
	if _, proven := g.gate.proven.Get(hash); !proven && g.gate.failures.Spent(address) {
		return auth.Grant{}, errTooManyFailures
	}
	grant, err := verify()
	if err == nil {
		g.gate.proven.Add(hash, nil)
	} else if p, ok := errors.AsType[*problem.Problem](err); ok && p.Status == http.StatusUnauthorized {
		g.gate.failures.Take(address)
	}
	return grant, err
}

// clientAddress is an IPv4 address, or the /64 that one IPv6 client has to itself.
func (g *gateway) clientAddress(r *http.Request) string {
	return cmp.Or(lobby.Source(g.clientHost(r)), hostName(r.RemoteAddr))
}

func (g *gateway) clientHost(r *http.Request) string {
	// Only what the operator's own proxies have appended can be believed.
	if hops := strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ","); g.Proxies > 0 && len(hops) >= g.Proxies {
		if host := hostName(strings.TrimSpace(hops[len(hops)-g.Proxies])); lobby.Source(host) != "" {
			return host
		}
	}
	return hostName(r.RemoteAddr)
}

// fieldSize is what a field of a header takes besides its text.
const fieldSize = 128

type guestKey struct{}

// seat puts a request in the lobby, until it is admitted or ends. Over HTTP/2, one connection may have many.
func (g *gateway) seat(w http.ResponseWriter, r *http.Request) (_ *http.Request, leave func()) {
	size := lobby.BaseSize + len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			size += fieldSize + len(name) + len(value)
		}
	}
	guest := g.lobby.Enter(g.clientAddress(r), func() { go w.(*limit.Writer).Cut() })
	guest.Grow(size)
	return r.WithContext(context.WithValue(r.Context(), guestKey{}, guest)), guest.Leave
}

func (c *call) guest() *lobby.Guest { return c.r.Context().Value(guestKey{}).(*lobby.Guest) }

// admit lets a call go on as grant, for as long as that holds.
func (g *gateway) admit(c *call, grant auth.Grant, rates rates) error {
	if err := g.enter(c, grant, rates); err != nil {
		return err
	}
	c.until(g.authority.While(c.r.Context(), grant))
	return nil
}

// enter counts a call against its tenant's limits in place of the lobby's, and gives it the tenant's client.
func (g *gateway) enter(c *call, grant auth.Grant, rates rates) (err error) {
	g.identify(c, grant)
	if grant.Session != "" && !rates.session.Take(grant.Tenant+"/"+grant.Session) || !rates.tenant.Take(grant.Tenant) {
		return problem.New(http.StatusTooManyRequests, "rate_limited",
			"a tenant may make %d requests a second, and one session's tokens half of that", rates.perSecond)
	}
	if grant.Session != "" && !c.hold(g.gate.sessionConnections, grant.Tenant+"/"+grant.Session) ||
		!c.hold(g.gate.tenantConnections, grant.Tenant) || !c.hold(g.gate.connections, "") {
		return problem.New(http.StatusTooManyRequests, "too_many_connections",
			"a replica of the gateway serves %d requests at once, one tenant half of that, and one session's tokens half again", g.Limits.Connections)
	}
	c.guest().Leave()
	c.cleanups = append(c.cleanups, lobby.Admit(c.r.Context()))
	tenant, err := g.clients.of(grant.Tenant)
	if err == nil {
		c.client = tenant.Stamping(func(ctx context.Context, m *nats.Msg) error { return g.store.Vouch(ctx, m, c.actor) })
	}
	return err
}

// holdStream counts a call among the long ones until it ends.
func (g *gateway) holdStream(c *call) error {
	if c.grant.Session != "" && !c.hold(g.gate.sessionStreams, c.grant.Tenant+"/"+c.grant.Session) || !c.hold(g.gate.tenantStreams, c.grant.Tenant) {
		return problem.New(http.StatusTooManyRequests, "too_many_streams",
			"a tenant may have %d streams, transfers and waits at once, and one session's tokens half of that", g.Limits.Streams)
	}
	return nil
}

// hold takes one of key's places until the call ends, if there is one.
func (c *call) hold(count *limit.Count, key string) bool {
	held := count.Hold(key)
	if held {
		c.cleanups = append(c.cleanups, func() { count.Release(key) })
	}
	return held
}
