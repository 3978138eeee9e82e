// Command lullwake-broker attests sandboxes and runs their egress proxy.
package main

import (
	"context"
	"fmt"
	"net"
	"time"

	authclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/internal/service/provider"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/sandbox/kube"
	"github.com/lullwake/lullwake/services/broker"
)

func main() { service.Main("broker", declare) }

type settings struct {
	nats      *service.NATS
	tls       *service.TLS
	sandboxes *provider.Settings

	listen, proxyListen string
	resolver            string
	broker              broker.Config
	attestation         broker.Attestation
}

func declare(f *service.Flags) service.Run {
	s := &settings{
		nats: service.NATSFlags(f), tls: service.TLSFlags(f), sandboxes: provider.ClusterFlags(f),
		listen: "127.0.0.1:8423", proxyListen: "127.0.0.1:8424",
		broker:      broker.Config{Cache: broker.DefaultCache},
		attestation: broker.Attestation{ServiceAccount: "lullwake-sandbox", Lease: broker.DefaultLease},
	}
	f.Lookup("tls-cert").Usage = "a PEM file with the certificate for attestation, and its chain (default no attestation)"
	f.Listen(&s.listen, "listen", "the address to attest on, over TLS; :8423 is every interface")
	f.Listen(&s.proxyListen, "proxy-listen", "the egress proxy's address")
	f.Secrets((*[]string)(&s.broker.Keys), "key-secret-file", "the secrets that the worker signs sessions' keys with, one a line (default no keys)")
	f.Required(&s.attestation.ServiceAccount, "service-account", "the ServiceAccount that sandboxes must run as")
	f.Var(service.DurationWithin(&s.attestation.Lease, time.Second, identity.MaxLease), "lease", "how long an identity lasts unless it is renewed")
	f.Var(service.DurationWithin(&s.broker.Cache, 100*time.Millisecond, broker.MaxCache), "cache", "how long a revocation or a close may go unnoticed")
	f.StringVar(&s.resolver, "resolver", "", "host:port of the DNS server that the proxy asks (default the system's)")
	f.Check(func() error {
		if _, _, err := net.SplitHostPort(s.resolver); err != nil && s.resolver != "" {
			return fmt.Errorf("%s must be host:port", service.Setting("resolver"))
		}
		return nil
	})
	f.Check(func() error {
		attests := f.Lookup("tls-cert").Value.String() != ""
		switch {
		case attests && s.sandboxes.Kind == provider.Local:
			return fmt.Errorf("the local provider has no pods to attest: leave out %s", service.Setting("tls-cert"))
		case !attests && f.Lookup("key-secret-file").Value.String() == "":
			return fmt.Errorf("no sandbox could use this broker: give %s for keys, %s for identity, or both",
				service.Setting("key-secret-file"), service.Setting("tls-cert"))
		}
		return nil
	})
	return s.run
}

func (s *settings) run(ctx context.Context, ready func()) (err error) {
	c := s.broker
	c.OnCluster, c.Resolver, c.Ready = s.sandboxes.Kind == provider.Kubernetes, resolver(s.resolver), ready
	if c.Catalog, err = catalog.Load(s.sandboxes.ConfigFile, catalog.DefaultProfile()); err != nil {
		return err
	}
	go c.Catalog.Follow(ctx)
	if s.attestation.TLS = s.tls.Config(ctx); s.attestation.TLS != nil {
		if err := s.joinCluster(ctx); err != nil {
			return err
		}
		c.Attestation = &s.attestation
	}
	// Readiness leaves the API server out: without it, live identities and keys still work.
	s.nats.Stream = store.IdentityStream()
	if c.NATS, err = s.nats.Connect(ctx); err != nil {
		return err
	}
	defer c.NATS.Close()

	if c.Proxy, err = net.Listen("tcp", s.proxyListen); err != nil {
		return fmt.Errorf("%s: %w", service.Setting("proxy-listen"), err)
	}
	defer c.Proxy.Close()
	if c.Attestation != nil {
		if c.Attestation.Listener, err = net.Listen("tcp", s.listen); err != nil {
			return fmt.Errorf("%s: %w", service.Setting("listen"), err)
		}
		defer c.Attestation.Listener.Close()
	}
	return broker.Run(ctx, c)
}

func (s *settings) joinCluster(ctx context.Context) error {
	if err := s.sandboxes.Await(ctx); err != nil {
		return err
	}
	rest, err := s.sandboxes.REST(ctx)
	if err != nil {
		return err
	}
	// A handshake takes three requests, and client-go's own 5 a second would be the pace of all starts.
	rest.QPS, rest.Burst, rest.UserAgent = 200, 400, "lullwake-broker"
	if s.attestation.Pods, err = coreclient.NewForConfig(rest); err != nil {
		return err
	}
	authentication, err := authclient.NewForConfig(rest)
	if err != nil {
		return err
	}
	s.attestation.Reviews, s.attestation.Selector = authentication.TokenReviews(), kube.Selector(s.sandboxes.Installation)
	return nil
}

func resolver(server string) *net.Resolver {
	if server == "" {
		return net.DefaultResolver
	}
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server)
	}}
}
