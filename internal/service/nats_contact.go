package service

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/pkg/events"
)

const (
	contactInterval = 2 * time.Second
	// quietAfter is how many intervals pass with no answer before a request would have timed out.
	quietAfter = 3
	// leaveAfter is how many outlast the election of a leader.
	leaveAfter = 6
	// replicaSilence is several of the heartbeats that a leader and its replicas exchange.
	replicaSilence = 4 * time.Second
)

// contact knows whether JetStream answers on a connection. A server that is cut off from its peers
// keeps its clients, and answers their pings.
type contact struct {
	// unanswered counts intervals, so that time for which this process stood still is not held against NATS.
	unanswered atomic.Int64
}

// InTouch reports whether JetStream has lately answered on the connection that [NATS.Connect] returned.
func (c *contact) InTouch() bool { return c.unanswered.Load() <= quietAfter }

// keep asks at each interval, and tries another server if none is answered for long. It ends with the connection.
func (c *contact) keep(ctx context.Context, conn *nats.Conn, interval time.Duration, ask Check) {
	for ticks := time.Tick(interval); !conn.IsClosed(); <-ticks {
		if c.unanswered.Add(1)%leaveAfter == 0 && conn.IsConnected() && len(conn.Servers()) > 1 {
			zerolog.Ctx(ctx).Warn().Str("server", conn.ConnectedServerName()).Msg("JetStream does not answer; trying another NATS server")
			_ = conn.ForceReconnect() // It fails only once the connection is closed.
		}
		// One that is lost must not hold up the next.
		go func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), quietAfter*contactInterval)
			defer cancel()
			err := ask(ctx)
			if refusal, ok := errors.AsType[*jetstream.APIError](err); err == nil || ok && refusal.Code < http.StatusInternalServerError {
				c.unanswered.Store(0)
			}
		}()
	}
}

// Contacts has many connections each leave a server that has no quorum. Those to one server
// share their questions.
type Contacts struct {
	// asked has a func() error for each server's id.
	asked sync.Map
}

// Keep returns the option for one of them.
func (cs *Contacts) Keep(ctx context.Context) nats.Option {
	return func(o *nats.Options) error {
		o.ConnectedCB = func(conn *nats.Conn) {
			go new(contact).keep(ctx, conn, contactInterval, func(ctx context.Context) error {
				return cs.share(conn.ConnectedServerId(), func() error { return checkStream(ctx, conn, events.InStream) })
			})
		}
		return nil
	}
}

// share calls ask, unless another has been called for the server within the interval.
func (cs *Contacts) share(server string, ask func() error) error {
	answer, shared := cs.asked.LoadOrStore(server, sync.OnceValue(ask))
	if !shared {
		time.AfterFunc(contactInterval, func() { cs.asked.Delete(server) })
	}
	return answer.(func() error)()
}

// checkStream says why a stream could not be written to now.
func checkStream(ctx context.Context, conn *nats.Conn, name string) error {
	if !conn.IsConnected() {
		return nats.ErrDisconnected
	}
	js, _ := jetstream.New(conn) // It fails only for a bad option.
	stream, err := js.Stream(ctx, name)
	if err == nil && !hasQuorum(stream.CachedInfo().Cluster) {
		err = fmt.Errorf("the stream %s has no quorum", name)
	}
	return err
}

// hasQuorum is needed because a server describes a stream that has no leader, and one that it has yet to stop leading.
func hasQuorum(group *jetstream.ClusterInfo) bool {
	if group == nil || len(group.Replicas) == 0 {
		return true
	}
	heard := 1
	for _, replica := range group.Replicas {
		// One that has never been heard from has no time.
		if replica.Active < replicaSilence && (replica.Active > 0 || replica.Current) {
			heard++
		}
	}
	return group.Leader != "" && 2*heard > 1+len(group.Replicas)
}
