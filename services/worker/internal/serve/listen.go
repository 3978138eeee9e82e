package serve

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/store"
)

// news is what reaches Serve over core NATS.
type news struct {
	// stored is signalled when newInput or newControl has been set.
	stored               chan struct{}
	newInput, newControl atomic.Pointer[store.Stored]
	// first says that a message was the first of its subject, as it is in a new stream.
	first     atomic.Bool
	touchedAt atomic.Pointer[time.Time]
	nudges    chan *nats.Msg
	stops     []func()
}

func (n *news) stop() {
	for _, stop := range n.stops {
		stop()
	}
}

func (s *server) listen() (err error) {
	n, address := &s.news, s.hold.Address
	n.stored, n.nudges = make(chan struct{}, 1), make(chan *nats.Msg, 8)
	note := func(slot *atomic.Pointer[store.Stored]) func(store.Stored) {
		return func(latest store.Stored) {
			if latest.Previous == 0 {
				n.first.Store(true)
			}
			slot.Store(&latest)
			select {
			case n.stored <- struct{}{}:
			default:
			}
		}
	}
	keep := func(stop func(), failure error) {
		if failure != nil {
			err = failure
		} else {
			n.stops = append(n.stops, stop)
		}
	}
	keep(s.logs[false].OnStored(address, note(&n.newInput)))
	keep(s.logs[true].OnStored(address, note(&n.newControl)))
	keep(s.hold.Store.OnTouch(address, func() { n.touchedAt.Store(new(time.Now().UTC())) }))
	nudges, failure := s.config.NATS.ChanSubscribe(nudgeSubject(address, s.hold.Task.Fence), n.nudges)
	keep(func() { _ = nudges.Unsubscribe() }, failure) // fails only where there is nothing to undo
	return err
}

// catchUp reads as far as the messages that are known to be stored.
func (s *server) catchUp(ctx context.Context) error {
	if s.news.first.Swap(false) {
		// The next task would read a new stream from its start.
		if err := errors.Join(s.logs[false].Check(ctx), s.logs[true].Check(ctx)); err != nil {
			return err
		}
	}
	if s.news.newControl.Swap(nil) != nil {
		s.inbox.Reread()
	} else if latest := s.news.newInput.Swap(nil); latest != nil {
		var skipTo uint64
		if latest.Previous <= s.inbox.Queue(false).Scouted {
			skipTo = latest.Sequence
		}
		return s.scout(ctx, false, skipTo, latest.Sequence)
	}
	return nil
}

// countTouch restarts the idle period if there has been traffic on a port or terminal.
func (s *server) countTouch() {
	if at := s.news.touchedAt.Swap(nil); at != nil {
		s.inbox.Touched(*at)
	}
}
