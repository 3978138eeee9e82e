// Package broker attests sandboxes and runs the egress proxy, which knows them by that.
//
// All that it knows is in NATS and the cluster, so any number of replicas may serve, given the same
// profile file and key secrets.
package broker

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"net"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"
	authclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/internal/lobby"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/broker/internal/attest"
	"github.com/lullwake/lullwake/services/broker/internal/callers"
	"github.com/lullwake/lullwake/services/broker/internal/pods"
	"github.com/lullwake/lullwake/services/broker/internal/proxy"
)

// The shipped settings, and the most that Config.Cache may be.
const (
	DefaultLease = 10 * time.Minute
	DefaultCache = 2 * time.Second
	MaxCache     = 10 * time.Second
)

// attestationRoom is the memory for the connections of sidecars, which are brief.
const attestationRoom = lobby.Room / 4

// Config is what a broker runs on. Its listeners are the caller's to close.
type Config struct {
	NATS *nats.Conn
	// Catalog has the profiles' egress. The caller makes it follow its file.
	Catalog *catalog.Catalog

	// Proxy is where sandboxes send their traffic.
	Proxy    net.Listener
	Resolver *net.Resolver
	Keys     identity.Keys
	// Cache is how long the proxy may go on believing what it has read of a caller.
	Cache time.Duration
	// OnCluster says that sandboxes are pods, so that a profile with identity on has no use for keys.
	OnCluster bool
	// Attestation is nil if sandboxes are known by their keys alone.
	Attestation *Attestation

	// Ready, if set, is called once requests are answered.
	Ready func()
}

// Attestation is what it takes to know a sandbox by its pod.
type Attestation struct {
	Listener net.Listener
	TLS      *tls.Config

	Pods    coreclient.PodsGetter
	Reviews authclient.TokenReviewInterface
	// Selector matches the installation's pods.
	Selector       string
	ServiceAccount string
	Lease          time.Duration
}

// Run serves until ctx ends.
func Run(ctx context.Context, c Config) error {
	s, err := store.Open(ctx, c.NATS)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	announce := func(name string, listener net.Listener) {
		zerolog.Ctx(ctx).Info().Str("name", name).Stringer("address", listener.Addr()).Msg("listening")
	}

	known := callers.Config{
		Store: s, Connected: c.NATS.IsConnected, Catalog: c.Catalog, Keys: c.Keys, OnCluster: c.OnCluster, Cache: c.Cache,
	}
	if a := c.Attestation; a != nil {
		known.Pods = pods.New(a.Pods, s)
		authority := &attest.Authority{Store: s, Pods: known.Pods, Reviews: a.Reviews, ServiceAccount: a.ServiceAccount, Lease: a.Lease}
		group.Go(func() error { return known.Pods.Follow(ctx, c.Catalog, a.Selector) })
		group.Go(func() error {
			return serve(ctx, tls.NewListener(lobby.New(attestationRoom).Listen(a.Listener), a.TLS), authority.Handler())
		})
		announce("attestation", a.Listener)
	}
	egress := proxy.New(ctx, proxy.Options{Callers: callers.New(known), Catalog: c.Catalog, Resolver: c.Resolver, Report: publisher(s)})
	group.Go(func() error { return egress.Serve(c.Proxy) })
	announce("proxy", c.Proxy)
	if c.Ready != nil {
		c.Ready()
	}
	return group.Wait()
}

// publisher puts denials among the session's events.
func publisher(s *store.Store) func(context.Context, events.Address, events.EgressDenied) error {
	return func(ctx context.Context, address events.Address, denied events.EgressDenied) error {
		id := "egress-" + rand.Text()
		e, err := events.NewAnswer(address, id, events.TypeEgressDenied, time.Now(), nil, denied)
		if err != nil {
			return err
		}
		return s.Emit(ctx, address, events.KindAgent, e, id)
	}
}
