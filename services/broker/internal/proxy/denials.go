package proxy

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/lullwake/lullwake/pkg/events"
)

const (
	denialBurst   = 10
	reportTimeout = 5 * time.Second
)

// denials are a session's, on their way to becoming events. Each is either reported or counted in
// a later one, and the last is always reported.
type denials struct {
	mu      sync.Mutex
	limiter *rate.Limiter
	queue   []events.EgressDenied
	sending bool
	// lost counts those whose event could not be published.
	lost int
}

func (d *denials) add(p *Proxy, address events.Address, denied events.EgressDenied) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.limiter == nil {
		d.limiter = rate.NewLimiter(rate.Every(p.limits.denialGap), denialBurst)
	}
	if n := len(d.queue); n > max(0, int(d.limiter.Tokens())) {
		denied.Omitted = d.queue[n-1].Omitted + 1
		d.queue = d.queue[:n-1]
	}
	d.queue = append(d.queue, denied)
	if !d.sending {
		d.sending = true
		go d.send(p, address)
	}
}

func (d *denials) send(p *Proxy, address events.Address) {
	for more := true; more && d.limiter.Wait(p.ctx) == nil; {
		d.mu.Lock()
		denied := d.queue[0]
		denied.Omitted += d.lost
		d.queue, d.lost = d.queue[1:], 0
		d.mu.Unlock()

		ctx, cancel := context.WithTimeout(p.ctx, reportTimeout)
		err := p.options.Report(ctx, address, denied)
		cancel()

		d.mu.Lock()
		if err != nil {
			d.lost = denied.Omitted + 1
			p.log.Warn().Err(err).Str("tenant", address.Tenant).Str("session", address.Session).Msg("could not publish a denial")
		}
		more = len(d.queue) > 0
		d.sending = more
		d.mu.Unlock()
	}
}
