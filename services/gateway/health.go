package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	healthTimeout = 3 * time.Second
	// healthFresh keeps routes that anyone may call from being a way to load NATS.
	healthFresh = 250 * time.Millisecond
)

type healthCache struct{ nats, ingest, other verdict }

// verdict is what a check last said.
type verdict struct {
	mu  sync.Mutex
	at  time.Time
	err error
}

// of asks check unless it has just been asked. The cause may name hosts, so it goes to the log.
func (v *verdict) of(ctx context.Context, failure string, check func(context.Context) error) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if time.Since(v.at) > healthFresh {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), healthTimeout)
		defer cancel()
		err := check(ctx)
		if err != nil && v.err == nil {
			zerolog.Ctx(ctx).Warn().Err(err).Msg(failure)
		}
		v.at, v.err = time.Now(), err
	}
	if v.err != nil {
		return problem.New(http.StatusServiceUnavailable, "unavailable", "%s", failure)
	}
	return nil
}

func (g *gateway) live(c *call) error {
	c.w.Header().Set("Cache-Control", "no-store")
	return c.write(http.StatusOK, "text/plain; charset=utf-8", []byte("ok\n"))
}

// ready leaves ingest out: without it events and webhooks are still stored, and must be taken.
func (g *gateway) ready(c *call) error {
	if err := g.health.nats.of(c.r.Context(), "NATS cannot store events", g.checkInput); err != nil {
		return err
	}
	return g.live(c)
}

func (g *gateway) healthy(c *call) error {
	ctx := c.r.Context()
	err := g.health.nats.of(ctx, "NATS cannot store events", g.checkInput)
	if err == nil {
		err = g.health.ingest.of(ctx, "ingest does not answer", g.checkIngest)
	}
	if err == nil && g.Check != nil {
		err = g.health.other.of(ctx, "another service is not healthy; the log says which", g.Check)
	}
	if err != nil {
		return err
	}
	return g.live(c)
}

func (g *gateway) checkInput(ctx context.Context) error {
	if !g.NATS.IsConnected() {
		return errors.New("the connection is down")
	}
	_, err := g.js.Stream(ctx, events.InStream)
	return err
}

func (g *gateway) checkIngest(ctx context.Context) error {
	return api.Ping(ctx, g.NATS, events.Address{Tenant: "_", Session: "_"})
}
