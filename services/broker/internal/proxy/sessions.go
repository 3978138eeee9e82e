package proxy

import (
	"context"
	"crypto/x509"
	"net/http"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/events"
)

// sessions are those that have called lately.
type sessions struct {
	mu    sync.Mutex
	known map[events.Address]*session
}

// session has connections to upstreams to itself. One that was checked against another profile's
// ranges, or that another session has logged in on, is thus never used for it.
type session struct {
	denials denials

	mu   sync.Mutex
	open int
	used time.Time
	// pools are by route, with the empty name for plain HTTP. They were dialled under egress.
	pools  map[string]pool
	egress *catalog.Egress
}

type pool struct {
	transport *http.Transport
	roots     *x509.CertPool
}

func (all *sessions) get(address events.Address) *session {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.known[address]
	if s == nil {
		s = &session{pools: map[string]pool{}}
		all.known[address] = s
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used = time.Now()
	return s
}

func (all *sessions) sweepUntil(ctx context.Context) {
	for now := range await.Ticks(ctx, poolIdle) {
		all.sweep(now.Add(-poolIdle))
	}
	all.sweep(time.Now())
}

// sweep forgets the sessions that have had nothing open since a time.
func (all *sessions) sweep(since time.Time) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for address, s := range all.known {
		s.mu.Lock()
		if s.open == 0 && !s.used.After(since) {
			s.dropPools()
			delete(all.known, address)
		}
		s.mu.Unlock()
	}
}

// enter takes one of the session's places, if it has one left. The caller must then leave.
func (s *session) enter(most int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open >= most {
		return false
	}
	s.open++
	return true
}

func (s *session) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open--
	s.used = time.Now()
}

// transport has no connection that was made under other rules, or trusted by other roots.
func (s *session) transport(egress *catalog.Egress, route string, roots *x509.CertPool) *http.Transport {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p, ok := s.pools[route]; egress != s.egress || ok && p.roots != roots {
		s.dropPools()
		s.egress = egress
	}
	if _, ok := s.pools[route]; !ok {
		s.pools[route] = pool{newTransport(roots), roots}
	}
	return s.pools[route].transport
}

func (s *session) dropPools() {
	for _, p := range s.pools {
		// Closing TLS writes, and so may wait.
		go p.transport.CloseIdleConnections()
	}
	clear(s.pools)
}
