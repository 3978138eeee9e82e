// Package sidecar proves a pod's identity to the broker and keeps its lease. It runs in a container
// of its own, and alone holds the projected token and the capability token.
package sidecar

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/internal/retry"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// workerPatience is how long a worker may take to send a delivery, or to read its receipt.
	workerPatience = 10 * time.Second
	// brokerPatience is how long an attestation is tried again while the broker has not heard it.
	brokerPatience = 4 * time.Second
	firstRetry     = 100 * time.Millisecond
	maxRetry       = 5 * time.Second
)

// Config is what a sidecar runs on.
type Config struct {
	// Listener takes the worker's deliveries. It is closed when Run returns.
	Listener net.Listener
	// TokenFile is read at each use, since the kubelet replaces it.
	TokenFile string
	// StateFile keeps the capability token across a restart.
	StateFile string
}

type sidecar struct {
	Config
	// mu lets one delivery be acted on at a time, and guards stopRenewing.
	mu           sync.Mutex
	stopRenewing func()
}

// Run serves until ctx ends. It logs to ctx's logger.
func Run(ctx context.Context, c Config) {
	s := &sidecar{Config: c, stopRenewing: func() {}}
	if h, err := loadHolding(c.StateFile); err == nil {
		s.hold(ctx, h)
	} else if !errors.Is(err, os.ErrNotExist) {
		zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot go on with the identity from before the restart")
	}

	context.AfterFunc(ctx, func() { _ = c.Listener.Close() })
	var connections sync.WaitGroup
	for ctx.Err() == nil {
		if conn, err := c.Listener.Accept(); err == nil {
			connections.Go(func() { s.receive(ctx, conn) })
		} else if ctx.Err() == nil {
			zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot accept a connection")
			await.Sleep(ctx, firstRetry)
		}
	}
	connections.Wait()
	s.stopRenewing()
}

// receive answers one delivery.
func (s *sidecar) receive(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	var delivery identity.Delivery
	_ = conn.SetReadDeadline(time.Now().Add(workerPatience))
	err := json.NewDecoder(io.LimitReader(conn, identity.MaxMessage)).Decode(&delivery)
	if err != nil {
		err = fmt.Errorf("read the delivery: %w", err)
	} else {
		err = s.attest(ctx, delivery)
	}
	var receipt identity.Receipt
	if err != nil {
		receipt.Error = err.Error()
		zerolog.Ctx(ctx).Warn().Err(err).Str("epoch", delivery.Identity).Msg("not attested")
	}
	_ = conn.SetWriteDeadline(time.Now().Add(workerPatience))
	_ = json.NewEncoder(conn).Encode(receipt) // The worker goes by the store.
}

// attest leaves the identity that is held alone if it fails, since the delivery may be a stale one.
func (s *sidecar) attest(ctx context.Context, d identity.Delivery) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := holding{
		Broker:  broker{URL: d.BrokerURL, CA: d.BrokerCA},
		Renewal: identity.Renewal{Address: events.Address{Tenant: d.Tenant, Session: d.Session}, Identity: d.Identity},
	}
	token, err := os.ReadFile(s.TokenFile)
	if err != nil {
		return fmt.Errorf("read the projected token: %w", err)
	}
	request := identity.Attestation{
		Address: h.Renewal.Address, Identity: d.Identity, Bootstrap: d.Bootstrap, Token: strings.TrimSpace(string(token)),
	}
	giveUp := time.Now().Add(brokerPatience)
	for pauses := retry.Doubling(firstRetry, maxRetry); ; {
		asked := time.Now()
		lease, err := h.Broker.post(ctx, identity.AttestPath, request)
		if err == nil {
			h.Renewal.Capability = lease.Capability
			h.extend(asked, lease)
			s.hold(ctx, h)
			return nil
		}
		// Once the broker has the value it is spent, and a repeat would hide the first cause.
		if delay := pauses.NextBackOff(); !unheard(err) || time.Now().Add(delay).After(giveUp) || !await.Sleep(ctx, delay) {
			return err
		}
	}
}

// hold takes up h in place of any earlier identity.
func (s *sidecar) hold(ctx context.Context, h holding) {
	s.stopRenewing()
	log := zerolog.Ctx(ctx).With().Str("tenant", h.Renewal.Tenant).Str("session", h.Renewal.Session).Str("epoch", h.Renewal.Identity).Logger()
	ctx, cancel := context.WithCancel(log.WithContext(ctx))
	h.save(ctx, s.StateFile)
	log.Info().Time("until", h.Until).Msg("holding an identity")

	var renewing sync.WaitGroup
	s.stopRenewing = func() { cancel(); renewing.Wait() }
	renewing.Go(func() {
		if err := h.keep(ctx, s.StateFile); ctx.Err() == nil {
			log.Warn().Err(err).Msg("the identity has ended")
			_ = os.Remove(s.StateFile) // What is left is of no use to anyone.
		}
	})
}
