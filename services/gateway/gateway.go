// Package gateway is Lullwake over HTTP: events, files, ports, webhooks, MCP and the dashboard.
//
// It is a client of NATS like any other and holds no state, so any number of replicas may serve,
// given the same profile file and signing secrets.
package gateway

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/lobby"
	"github.com/lullwake/lullwake/internal/mcp"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/services/gateway/internal/auth"
	"github.com/lullwake/lullwake/services/gateway/internal/lasting"
	"github.com/lullwake/lullwake/services/gateway/internal/limit"
	"github.com/lullwake/lullwake/services/gateway/internal/ports"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	idleConnectionTimeout = 2 * time.Minute
	// maxHeaderBytes has room for an event's attributes in binary mode.
	maxHeaderBytes = 128 << 10
)

// Config is what the gateway runs on.
type Config struct {
	// Listener is closed when Run returns. TLS is nil for plain HTTP.
	Listener net.Listener
	TLS      *tls.Config

	// NATS is the gateway's own connection. Each tenant gets another, from NATSURL and NATSOptions.
	NATS        *nats.Conn
	NATSURL     string
	NATSOptions []nats.Option

	// Catalog has the tenants, tokens, issuers and hooks. The caller makes it follow its file.
	Catalog *catalog.Catalog
	// Tokens maps bearer tokens that are not in the catalog to their tenants.
	Tokens map[string]string
	// Secrets sign narrowed tokens, links and cookies: the first signs and any verifies.
	// Without one, what this process signs is good for this process only.
	Secrets []string

	// Hosts, if any, are the only host names that the API answers to.
	Hosts []string
	// Ports, unless zero, is where browsers reach sandboxes.
	Ports PortsOrigin
	// CORSOrigins may call the API from a browser.
	CORSOrigins Origins
	// FrameOrigins may show a port's pages in a frame.
	FrameOrigins Origins
	// Proxies is how many proxies in front of the gateway add to X-Forwarded-For.
	Proxies int
	Limits  Limits
	// Local says that sandboxes are processes of this machine.
	Local bool

	// Check, if set, is one more thing that /healthz asks.
	Check func(context.Context) error
	// Ready, if set, is called once requests are answered.
	Ready func()
}

// Limits hold for each replica.
type Limits struct {
	// Rate is a tenant's requests a second, and Streams its long requests at once. The narrowed
	// tokens of one session get half of each.
	Rate, Streams int
	// Connections is how many requests with a credential may be under way at once. One tenant gets
	// half. Neither is ever less than Streams.
	Connections int
	// FailureRate is the bad tokens or signatures a second from one address.
	FailureRate int
	// ClientTimeout is how long a client may take over its headers, or over 16 KiB of a body.
	ClientTimeout time.Duration
	// ShutdownGrace is how long requests may go on after the gateway is told to stop.
	ShutdownGrace time.Duration
}

// DefaultLimits returns the limits of a gateway that is given none.
func DefaultLimits() Limits {
	return Limits{
		Rate: 1000, Streams: 2000, Connections: 5000, FailureRate: 5,
		ClientTimeout: 30 * time.Second, ShutdownGrace: 20 * time.Second,
	}
}

type gateway struct {
	Config
	// stopping ends when the gateway is told to stop, before the requests' own contexts do.
	stopping context.Context

	js        jetstream.JetStream
	store     *store.Store
	links     *lasting.Links
	authority *auth.Authority
	gate      *gate
	clients   *clients
	health    healthCache
	lobby     *lobby.Lobby
	// sockets counts the gateway's own WebSockets, for which the server does not wait.
	sockets sync.WaitGroup

	mux   *http.ServeMux
	mcp   *mcp.Handler
	proxy *ports.Proxy
	e2b   *e2bAPI
}

// Run serves until ctx ends.
func Run(ctx context.Context, c Config) error {
	defer c.Listener.Close()
	log := zerolog.Ctx(ctx)
	js, err := jetstream.New(c.NATS)
	if err != nil {
		return err
	}
	if len(c.Secrets) == 0 {
		log.Warn().Msg("there is no signing secret, so narrowed tokens and links are good for this process only")
		c.Secrets = []string{rand.Text()}
	}
	g := &gateway{
		Config: c, stopping: ctx, js: js, store: store.New(c.NATS),
		authority: auth.New(c.Catalog, c.Tokens, c.Secrets),
		gate:      newGate(c.Limits),
		clients:   &clients{url: c.NATSURL, options: c.NATSOptions},
		lobby:     lobby.New(lobby.Room),
		mcp:       mcp.NewHandler(),
	}
	g.links = lasting.New(g.store)
	g.proxy = ports.New(ports.Config{
		Cookies: ownCookies, IsToken: g.authority.Recognizes, Client: g.clientHost, Proxied: c.Proxies > 0,
	})
	defer g.clients.close()
	defer g.proxy.Close()
	g.mux, g.e2b = g.newMux(), g.newE2B()
	go g.e2b.signers.Sweep(ctx)
	go g.e2b.envd.Sweep(ctx)

	// Ending this context is what ends WebSockets, of which the server has lost track.
	requests, endRequests := context.WithCancel(context.WithoutCancel(ctx))
	defer endRequests()
	server := &http.Server{
		Handler:           limit.Pace(c.Limits.ClientTimeout, g),
		TLSConfig:         c.TLS,
		BaseContext:       func(net.Listener) context.Context { return requests },
		ConnContext:       lobby.ConnContext,
		ConnState:         lobby.ConnState,
		ReadHeaderTimeout: c.Limits.ClientTimeout,
		IdleTimeout:       idleConnectionTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		HTTP2:             &http.HTTP2Config{WriteByteTimeout: c.Limits.ClientTimeout},
		ErrorLog:          slog.NewLogLogger(zerolog.NewSlogHandler(*log), slog.LevelWarn),
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() {
		if listener := g.lobby.Listen(c.Listener); c.TLS != nil {
			failed <- server.ServeTLS(listener, "", "")
		} else {
			failed <- server.Serve(listener)
		}
	}()
	log.Info().Stringer("address", c.Listener.Addr()).Bool("tls", c.TLS != nil).Msg("listening")
	if c.Ready != nil {
		c.Ready()
	}

	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(requests, c.Limits.ShutdownGrace)
	defer cancel()
	if errors.Is(server.Shutdown(grace), context.DeadlineExceeded) {
		log.Warn().Msg("cutting off the requests that remain")
		return nil
	}
	go func() { g.sockets.Wait(); cancel() }()
	<-grace.Done()
	return nil
}

// endOnStopping is for a wait that a client can take up again at another replica.
func (g *gateway) endOnStopping(c *call) {
	ctx, cancel := context.WithCancelCause(c.r.Context())
	stop := context.AfterFunc(g.stopping, func() {
		cancel(problem.New(http.StatusServiceUnavailable, "unavailable", "the gateway is stopping; send the same request again"))
	})
	c.until(ctx, func() { stop(); cancel(nil) })
}
