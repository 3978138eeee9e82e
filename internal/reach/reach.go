// Package reach chooses a worker's way to a runner: directly, at the address of its pod, or else
// through the provider, which on Kubernetes is pods/exec.
//
// A direct connection is tried beside the other way, and not before it, so a port that is blocked
// costs no timeout.
package reach

import (
	"cmp"
	"context"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lullwake/lullwake/internal/direct"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// The ways to a runner.
const (
	Direct = "direct"
	Exec   = "exec"
)

const (
	// headStart is how long a pin that has worked has to do so again, before the provider is asked too.
	headStart = 30 * time.Millisecond
	// slowRunner is how long one that took the connection has to answer, if the provider has failed.
	slowRunner = 2 * time.Second
	// pairPatience is how long [Dialer.Pair] waits for a late pin. TCP asks again after 1 s and after 3.
	pairPatience = 4 * time.Second
)

var (
	connections = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "lullwake_runner_connections_total", Help: "Connections to runners, by the way that they took: direct, or exec through the provider.",
	}, []string{"way"})
	wentDirect, wentExec = connections.WithLabelValues(Direct), connections.WithLabelValues(Exec)
)

// Dialer opens streams to runners. It keeps nothing between them.
type Dialer struct {
	Provider sandbox.Provider
	// Connect reaches a pod's address, as [net.Dialer.DialContext] does. If it is nil, none is tried.
	Connect func(ctx context.Context, network, address string) (net.Conn, error)
}

// Target is the runner of one pod.
type Target struct {
	sandbox.Endpoint
	// PodUID and Address are those of its [sandbox.Status]. Without an Address, Pin's is used.
	PodUID, Address string
	// Pin is ignored if it is another pod's.
	Pin record.Pin
}

// Conn is a stream to a runner.
type Conn struct {
	io.ReadWriteCloser
	// Pin is for the next [Target]. It is zero unless the stream is direct.
	Pin record.Pin
	// Late is set if the pod's address had yet to answer, as when its NetworkPolicy is on the way.
	// Within about a minute it gives one pin, which is zero if that never did.
	Late <-chan record.Pin
}

// Dial is [sandbox.Provider.Dial] by the better way.
func (d *Dialer) Dial(ctx context.Context, t Target) (Conn, error) {
	conn, err := d.choose(ctx, t)
	switch {
	case err != nil:
	case conn.Pin != record.Pin{}:
		wentDirect.Inc()
	default:
		wentExec.Inc()
	}
	return conn, err
}

// Pair gets a pin ahead of need, and leaves the runner bound to no session. The pin is zero if the
// runner is to be reached through the provider.
func (d *Dialer) Pair(ctx context.Context, t Target) (record.Pin, error) {
	if d.Connect == nil || t.Address == "" {
		return record.Pin{}, nil
	}
	conn, err := d.choose(ctx, t)
	if err != nil {
		return record.Pin{}, err
	}
	if _ = conn.Close(); conn.Late == nil {
		return conn.Pin, nil
	}
	select {
	case pin := <-conn.Late:
		return pin, nil
	case <-time.After(pairPatience):
		return record.Pin{}, nil
	case <-ctx.Done():
		return record.Pin{}, ctx.Err()
	}
}

func (d *Dialer) choose(ctx context.Context, t Target) (Conn, error) {
	if t.Pin.PodUID != t.PodUID {
		t.Pin = record.Pin{}
	}
	switch t.Address = cmp.Or(t.Address, t.Pin.Address); {
	case d.Connect == nil || t.Address == "":
		return d.exec(ctx, t)
	case t.Pin.Address != t.Address:
		return d.pair(ctx, t)
	}
	return d.reconnect(ctx, t)
}

func (d *Dialer) exec(ctx context.Context, t Target) (Conn, error) {
	stream, err := d.Provider.Dial(ctx, t.Endpoint)
	return Conn{ReadWriteCloser: stream}, err
}

// reconnect uses the pin. If that fails or is slow, it pairs again, and takes whichever comes first.
func (d *Dialer) reconnect(ctx context.Context, t Target) (Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var connected atomic.Bool
	pinned := begin(func() (Conn, error) {
		raw, err := d.Connect(ctx, "tcp", t.Address)
		if err != nil {
			return Conn{}, err
		}
		connected.Store(true)
		stream, err := direct.NewIdentity(t.Pin.Secret).Greet(ctx, raw, func(key direct.Key) bool { return key == direct.Key(t.Pin.Runner) })
		return Conn{ReadWriteCloser: stream, Pin: t.Pin}, err
	})
	var paired attempt
	defer func() {
		pinned.abandon()
		paired.abandon()
	}()
	for slow := time.After(headStart); ; {
		select {
		case r := <-pinned:
			if pinned = nil; r.err == nil {
				return r.conn, nil
			}
		case r := <-paired:
			// A slow runner needs no API server. A pod that is gone is not waited for.
			if paired = nil; r.err != nil && pinned != nil && connected.Load() {
				select {
				case last := <-pinned:
					if pinned = nil; last.err == nil {
						return last.conn, nil
					}
				case <-time.After(slowRunner):
				}
			}
			return r.conn, r.err
		case <-slow:
		}
		if paired == nil {
			paired = begin(func() (Conn, error) { return d.pair(ctx, t) })
		}
	}
}

// An attempt gives one result.
type attempt chan result

type result struct {
	conn Conn
	err  error
}

func begin(try func() (Conn, error)) attempt {
	a := make(attempt, 1)
	go func() {
		conn, err := try()
		a <- result{conn, err}
	}()
	return a
}

// abandon closes whatever an attempt that is not nil goes on to open, and gives its pin.
func (a attempt) abandon() <-chan record.Pin {
	if a == nil {
		return nil
	}
	pin := make(chan record.Pin, 1)
	go func() {
		r := <-a
		if r.err != nil {
			pin <- record.Pin{}
			return
		}
		_ = r.conn.Close()
		pin <- r.conn.Pin
	}()
	return pin
}
