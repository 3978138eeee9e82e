package client

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/pkg/events"
)

// maxUnreadStates is how far a watcher may fall behind.
const maxUnreadStates = 4096

var errWatchLost = errors.New("changes of state may have been missed")

// StateWatch is the live state events of a tenant's sessions.
type StateWatch struct {
	nc           *nats.Conn
	subscription *nats.Subscription
	connection   chan nats.Status
	unread       chan *nats.Msg
	overflowed   chan struct{}
}

// WatchStates returns once it hears every change of state, so a [Client.List] that follows it
// leaves no gap. It wakes nothing. The caller must close the watch.
func (c *Client) WatchStates(ctx context.Context) (watch *StateWatch, err error) {
	subject := events.Address{Tenant: c.tenant, Session: "*"}.OutSubject(events.KindState)
	err = c.retry(ctx, subject, attemptTimeout, func(ctx context.Context) (err error) {
		w := &StateWatch{
			nc:         c.nc,
			connection: c.nc.StatusChanged(nats.RECONNECTING, nats.DISCONNECTED, nats.CLOSED),
			unread:     make(chan *nats.Msg, maxUnreadStates),
			overflowed: make(chan struct{}),
		}
		overflow := sync.OnceFunc(func() { close(w.overflowed) })
		w.subscription, err = c.nc.Subscribe(subject, func(m *nats.Msg) {
			select {
			case w.unread <- m:
			default:
				overflow()
			}
		})
		if err == nil {
			err = c.nc.FlushWithContext(ctx)
		}
		if err != nil {
			w.Close()
			return err
		}
		watch = w
		return nil
	})
	return watch, err
}

// Next waits for a state event, whose source names its session. After an error a change may have
// been missed: close the watch, start another, and then list.
func (w *StateWatch) Next(ctx context.Context) (event.Event, error) {
	select {
	case m := <-w.unread:
		return events.Decode(m.Header, m.Data)
	case <-w.overflowed:
		return event.Event{}, fmt.Errorf("%w: the reader is too slow", errWatchLost)
	case <-w.connection:
		return event.Event{}, fmt.Errorf("%w: the connection to NATS ended", errWatchLost)
	case <-ctx.Done():
		return event.Event{}, ctx.Err()
	}
}

// Close ends the watch.
func (w *StateWatch) Close() {
	_ = w.subscription.Unsubscribe() // It fails only if there is nothing left to end.
	w.nc.RemoveStatusListener(w.connection)
}
