// Command lullwake-gateway serves Lullwake over HTTP.
package main

import (
	"context"
	"fmt"
	"math"
	"net"
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/heap"
	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/services/gateway"
)

func main() {
	heap.Relax()
	service.Main("gateway", declare)
}

func declare(f *service.Flags) service.Run {
	nats, tls := service.NATSFlags(f), service.TLSFlags(f)
	c := gateway.Config{Limits: gateway.DefaultLimits()}
	address, configFile := "127.0.0.1:8422", ""
	f.Listen(&address, "listen", "the address to serve on; :8422 is every interface")
	f.Required(&configFile, "config", "the YAML file of tenants, tokens and hooks")
	f.Secrets(&c.Secrets, "signing-secret-file", "secrets that sign narrowed tokens and links, one a line; the first signs (default a secret for this process only)")
	f.StringSliceVar(&c.Hosts, "hosts", nil, "the only host names to answer to, separated by commas (default any)")
	f.Var(&c.Ports, "ports-origin", "where browsers reach sandboxes, such as https://*.sandboxes.example.com")
	f.Var(&c.CORSOrigins, "cors-origins", "the web origins whose pages may call the API with a token, separated by commas (default none)")
	f.Var(&c.FrameOrigins, "frame-origins", "the web origins whose pages may show a link to a port in a frame, separated by commas (default none)")
	f.Var(service.Number(&c.Proxies, 0, 16), "proxies", "how many proxies in front of the gateway add to X-Forwarded-For")
	f.Var(service.Number(&c.Limits.Rate, 1, 1_000_000), "rate", "a tenant's requests a second, in bursts of ten times that; ports get ten times as much, and one session's tokens half")
	f.Var(service.Number(&c.Limits.Streams, 1, math.MaxInt32-1), "streams", "a tenant's streams, transfers and waits at once, of which one session's tokens get half")
	f.Var(service.Number(&c.Limits.Connections, 1, math.MaxInt32-1), "connections", "requests with a credential at once, of which one tenant gets half")
	f.Var(service.Number(&c.Limits.FailureRate, 1, 1_000_000), "failure-rate", "bad tokens or signatures a second from one address")
	f.Var(service.Duration(&c.Limits.ClientTimeout, time.Second), "client-timeout", "how long a client may take over its headers, or 16 KiB of a body")
	f.Var(service.Duration(&c.Limits.ShutdownGrace, 0), "shutdown-grace", "how long requests may go on after SIGTERM")

	return func(ctx context.Context, ready func()) (err error) {
		if c.Catalog, err = catalog.Load(configFile, catalog.DefaultProfile()); err != nil {
			return err
		}
		go c.Catalog.Follow(ctx)
		if c.NATS, err = nats.Connect(ctx); err != nil {
			return err
		}
		defer c.NATS.Close()
		if c.Listener, err = net.Listen("tcp", address); err != nil {
			return fmt.Errorf("%s: %w", service.Setting("listen"), err)
		}
		c.NATSURL, c.NATSOptions, c.TLS, c.Ready = nats.URL, nats.Authentication(), tls.Config(ctx), ready
		return gateway.Run(ctx, c)
	}
}
