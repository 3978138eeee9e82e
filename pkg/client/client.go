// Package client runs commands, prompts agents and moves files in Lullwake sessions.
//
//	c, err := client.Connect("nats://localhost:4222", "default")
//	defer c.Close()
//	result, err := c.Session("demo").Run(ctx, "echo hi")
//
// Every call waits out reconnects and stopped services until its context ends. A retry repeats
// the event's id, so work starts at most once. Ending a context stops the waiting and not the
// work: use [Work.Cancel] for that.
//
// The NATS permissions that a client needs are in the repository's deploy/nats/tenant.conf.
// It creates no JetStream consumer.
package client

import (
	"context"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/keepalive"
	"github.com/lullwake/lullwake/pkg/events"
)

// Client is one tenant's connection. It is safe for concurrent use.
type Client struct {
	*connection
	// stamp is set by [Client.Stamping].
	stamp func(context.Context, *nats.Msg) error
}

type connection struct {
	tenant string
	source string
	nc     *nats.Conn
	js     jetstream.JetStream

	mu    sync.Mutex
	feeds map[string]*feed // by session name
}

// Option changes how [Connect] sets up a client.
type Option func(*settings)

type settings struct {
	source string
	nats   []nats.Option
}

// WithSource sets the source of the events that the client makes, "lullwake-client" by default.
func WithSource(source string) Option {
	return func(s *settings) { s.source = source }
}

// WithNATSOptions adds connection options, such as credentials or TLS.
func WithNATSOptions(opts ...nats.Option) Option {
	return func(s *settings) { s.nats = append(s.nats, opts...) }
}

// Connect fails at once if the server cannot be reached. Once connected, the client reconnects
// for as long as it is open, also when its server has been silent for about 10 s.
func Connect(natsURL, tenant string, opts ...Option) (*Client, error) {
	if err := (events.Address{Tenant: tenant, Session: "any"}).Validate(); err != nil {
		return nil, err
	}
	s := settings{source: "lullwake-client", nats: []nats.Option{
		nats.Name("lullwake-client"),
		nats.CustomInboxPrefix("_INBOX_" + tenant),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(maxRetryPause),
		keepalive.NoticeSilence,
		// A buffered event would be sent long after its caller was told that it failed.
		nats.ReconnectBufSize(-1),
		// The default prints slow-consumer errors, which replay makes good.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}}
	for _, opt := range opts {
		opt(&s)
	}
	c := &Client{connection: &connection{tenant: tenant, source: s.source, feeds: map[string]*feed{}}}
	var err error
	if c.nc, err = nats.Connect(natsURL, append(s.nats, c.watchConnection)...); err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	c.js, _ = jetstream.New(c.nc) // It fails only for a bad option.
	return c, nil
}

// watchConnection sends waiting readers to the stored stream when the connection changes, which
// is also how they learn that it has closed. The caller's own handlers still run.
func (c *Client) watchConnection(o *nats.Options) error {
	for _, handler := range []*nats.ConnHandler{&o.ReconnectedCB, &o.ClosedCB} {
		callers := *handler
		*handler = func(nc *nats.Conn) {
			c.interruptFeeds()
			if callers != nil {
				callers(nc)
			}
		}
	}
	return nil
}

// Stamping returns a client on the same connection that lets stamp set the headers of each event,
// request and opening of a tunnel, such as [events.ClientHeader].
func (c *Client) Stamping(stamp func(context.Context, *nats.Msg) error) *Client {
	return &Client{connection: c.connection, stamp: stamp}
}

func (c *Client) message(ctx context.Context, subject string, body []byte) (*nats.Msg, error) {
	m := &nats.Msg{Subject: subject, Header: nats.Header{}, Data: body}
	if c.stamp == nil {
		return m, nil
	}
	return m, c.stamp(ctx, m)
}

// Close ends the connection, and with it every call in progress. Work goes on in its sandbox.
func (c *Client) Close() { c.nc.Close() }

// MaxEventSize is the size of structured JSON up to which an event can be stored. A session's
// profile may allow less.
func (c *Client) MaxEventSize() int64 {
	// Room for our headers, and for those that the input stream keeps free for a dead letter.
	const headerRoom = 4 << 10
	return c.nc.MaxPayload() - headerRoom
}

// Session names a session of the client's tenant. It sends nothing: a session's first event
// opens it, and an invalid name fails each call.
func (c *Client) Session(name string) *Session {
	return &Session{client: c, address: events.Address{Tenant: c.tenant, Session: name}}
}
