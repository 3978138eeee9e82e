// Package bus runs a tunnel's stream over core NATS, between a client and whichever worker takes it.
//
// A tunnel has three subjects, lullwake.tunnel.<tenant>.<session>.<id>.{open,up,down}. A worker
// derives the last two from the first and ignores reply subjects, so a client can make it
// publish nowhere but under the session that the client was allowed to name.
package bus

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/tunnel"
	"github.com/lullwake/lullwake/pkg/events"
)

// Prefix starts every subject of a tunnel.
const Prefix = "lullwake.tunnel."

const (
	queue    = "relay"
	open     = ".open"
	toWorker = ".up"
	toClient = ".down"
	// drainTimeout keeps a worker that has lost NATS from waiting for it.
	drainTimeout = 2 * time.Second
)

// Dial returns a stream that a worker has accepted. stamp, if not nil, may set the headers of the request.
func Dial(ctx context.Context, nc *nats.Conn, address events.Address, request tunnel.Request, stamp func(context.Context, *nats.Msg) error) (*tunnel.Stream, error) {
	base := Prefix + address.Tenant + "." + address.Session + "." + rand.Text()
	// A call is lost if its worker dies. But a slow worker may yet take one that was given up, and
	// must not start a terminal's program again.
	carrier := tunnel.Carrier{Opener: true, Probes: request.Terminal == nil || request.Terminal.Resume}
	s, err := join(nc, base+toClient, base+toWorker, carrier, "no worker is serving the tunnel")
	if err != nil {
		return nil, err
	}
	request.Wide = true
	body, _ := json.Marshal(request) // a Request always encodes
	call := &nats.Msg{Subject: base + open, Reply: base + toClient, Header: nats.Header{}, Data: body}
	if stamp != nil {
		err = stamp(ctx, call)
	}
	if err == nil {
		err = nc.PublishMsg(call)
	}
	if err != nil {
		s.Break(err)
		return nil, err
	}
	if err := s.AwaitAccept(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// Call is a client's request for a tunnel.
type Call struct {
	Address events.Address
	nc      *nats.Conn
	base    string
	msg     *nats.Msg
}

// Listen gives handle this worker's share of the calls, one at a time. stop waits for those that
// are on their way, since no other worker will get them.
func Listen(nc *nats.Conn, handle func(Call)) (stop func(), err error) {
	calls, err := nc.QueueSubscribe(Prefix+"*.*.*"+open, queue, func(m *nats.Msg) {
		base := strings.TrimSuffix(m.Subject, open)
		tokens := strings.Split(strings.TrimPrefix(base, Prefix), ".")
		address := events.Address{Tenant: tokens[0], Session: tokens[1]}
		// A wildcard may be published, and would make the worker subscribe to others' tunnels.
		if address.Validate() == nil && tunnel.IsName(tokens[2]) {
			handle(Call{Address: address, nc: nc, base: base, msg: m})
		}
	})
	if err != nil {
		return nil, err
	}
	drained := make(chan struct{})
	calls.SetClosedHandler(func(string) { close(drained) })
	return func() {
		_ = calls.Drain() // fails only where there is nothing to undo
		select {
		case <-drained:
		case <-time.After(drainTimeout):
		}
	}, nil
}

// Message is the one that has brought the call.
func (c Call) Message() *nats.Msg { return c.msg }

// Request reads what the client asks for.
func (c Call) Request() (request tunnel.Request, err error) {
	if err := json.Unmarshal(c.msg.Data, &request); err != nil {
		return request, tunnel.Errorf(tunnel.Invalid, "the request for a tunnel is malformed: %v", err)
	}
	return request, request.Validate()
}

// Answer returns the stream to the client, which the caller must accept or abort.
func (c Call) Answer(onActivity func()) (*tunnel.Stream, error) {
	request, _ := c.Request() // the caller hears of its faults from Request
	return join(c.nc, c.base+toWorker, c.base+toClient, tunnel.Carrier{OnActivity: onActivity, Wide: request.Wide}, "the client has gone")
}

// Refuse turns the call away at the cost of one message.
func (c Call) Refuse(cause error) {
	tunnel.NewStream(tunnel.Carrier{Send: func(frame []byte) error { return c.nc.Publish(c.base+toClient, frame) }}).Abort(cause)
}

func join(nc *nats.Conn, in, out string, carrier tunnel.Carrier, gone string) (*tunnel.Stream, error) {
	// With a reply subject, the server says at once when nobody is subscribed, by an empty message.
	carrier.Send = func(frame []byte) error { return nc.PublishRequest(out, in, frame) }
	carrier.MaxFrame = int(nc.MaxPayload())
	s := tunnel.NewStream(carrier)
	sub, err := nc.Subscribe(in, func(m *nats.Msg) {
		if len(m.Data) == 0 {
			s.Break(errors.New(gone))
			return
		}
		s.Deliver(m.Data)
	})
	if err == nil {
		// A peer that keeps to the window stays below these, even a byte at a time.
		err = sub.SetPendingLimits(2*tunnel.Window, 8*tunnel.Window)
	}
	if err != nil {
		s.Break(err)
		return nil, err
	}
	context.AfterFunc(s.Context(), func() { _ = sub.Unsubscribe() }) // fails only where there is nothing to undo
	return s, nil
}
