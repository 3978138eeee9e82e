package gateway

import (
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"sync"

	"github.com/lullwake/lullwake/internal/config"
	"github.com/lullwake/lullwake/services/gateway/internal/auth"
	"github.com/lullwake/lullwake/services/gateway/internal/limit"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// maxProven bounds the tokens that are remembered as having been good.
const maxProven = 50_000

// gate holds the counts that decide who is let in.
type gate struct {
	tenantRate, sessionRate       *limit.Rate
	tenantStreams, sessionStreams *limit.Count
	failures                      *limit.Rate

	// proven tokens are still judged when their address has failed too often, so that one bad
	// client does not lock out the others behind its address.
	mu     sync.Mutex
	proven map[string]bool
}

func newGate(l Limits) *gate {
	return &gate{
		tenantRate: limit.NewRate(l.Rate), sessionRate: limit.NewRate((l.Rate + 1) / 2),
		tenantStreams: limit.NewCount(l.Streams), sessionStreams: limit.NewCount((l.Streams + 1) / 2),
		failures: limit.NewRate(l.FailureRate), proven: map[string]bool{},
	}
}

func (g *gate) isProven(hash string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.proven[hash]
}

func (g *gate) prove(hash string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.proven) >= maxProven {
		clear(g.proven)
	}
	g.proven[hash] = true
}

var errTooManyFailures = problem.New(http.StatusTooManyRequests, "too_many_failures", "too many bad credentials have come from this address")

func (g *gateway) authenticate(r *http.Request) (auth.Grant, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); !strings.EqualFold(scheme, "Bearer") || token == "" {
		return auth.Grant{}, problem.New(http.StatusUnauthorized, "unauthorized", "send a token in the header Authorization: Bearer")
	}
	address, hash := g.clientAddress(r), config.HashToken(token)
	if g.gate.failures.Spent(address) && !g.gate.isProven(hash) {
		return auth.Grant{}, errTooManyFailures
	}
	grant, err := g.authority.Verify(r.Context(), token)
	if err == nil {
		g.gate.prove(hash)
	} else if p, ok := errors.AsType[*problem.Problem](err); ok && p.Status == http.StatusUnauthorized {
		g.gate.failures.Take(address)
	}
	return grant, err
}

// clientAddress is an IPv4 address, or the /64 that one IPv6 client has to itself.
func (g *gateway) clientAddress(r *http.Request) string {
	from := r.RemoteAddr
	// Only what the operator's own proxies have appended can be believed.
	if hops := strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ","); g.Proxies > 0 && len(hops) >= g.Proxies {
		from = strings.TrimSpace(hops[len(hops)-g.Proxies])
	}
	address, err := netip.ParseAddr(hostName(from))
	switch address = address.Unmap(); {
	case err != nil:
		return hostName(r.RemoteAddr)
	case address.Is6():
		return netip.PrefixFrom(address, 64).Masked().String()
	}
	return address.String()
}

// admit lets a call go on as grant, for as long as that holds.
func (g *gateway) admit(c *call, grant auth.Grant) error {
	if err := g.enter(c, grant); err != nil {
		return err
	}
	ctx, cancel := g.authority.While(c.r.Context(), grant)
	c.r, c.cleanups = c.r.WithContext(ctx), append(c.cleanups, cancel)
	return nil
}

// enter counts a call against its tenant's rate, and gives it the tenant's client.
func (g *gateway) enter(c *call, grant auth.Grant) (err error) {
	c.grant = grant
	if grant.Session != "" && !g.gate.sessionRate.Take(grant.Tenant+"/"+grant.Session) || !g.gate.tenantRate.Take(grant.Tenant) {
		return problem.New(http.StatusTooManyRequests, "rate_limited",
			"a tenant may make %d requests a second, and one session's tokens half of that", g.Limits.Rate)
	}
	c.client, err = g.clients.of(grant.Tenant)
	return err
}

// holdStream counts a call among the long ones until it ends.
func (g *gateway) holdStream(c *call) error {
	hold := func(count *limit.Count, key string) bool {
		held := count.Hold(key)
		if held {
			c.cleanups = append(c.cleanups, func() { count.Release(key) })
		}
		return held
	}
	if c.grant.Session != "" && !hold(g.gate.sessionStreams, c.grant.Tenant+"/"+c.grant.Session) || !hold(g.gate.tenantStreams, c.grant.Tenant) {
		return problem.New(http.StatusTooManyRequests, "too_many_streams",
			"a tenant may have %d streams, transfers and waits at once, and one session's tokens half of that", g.Limits.Streams)
	}
	return nil
}
