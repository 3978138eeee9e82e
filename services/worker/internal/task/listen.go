package task

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/store"
)

// news is what reaches Serve over core NATS.
type news struct {
	// stored is signalled when newInput or newControl has been set.
	stored     chan struct{}
	newInput   atomic.Pointer[store.Stored]
	newControl atomic.Bool
	// These say that a message was the first of its subject, as it is in a new stream.
	firstInput, firstControl atomic.Bool
	touchedAt                atomic.Pointer[time.Time]
	nudges                   chan *nats.Msg
}

// listen subscribes until stop is called, which it must be even after an error.
func (s *server) listen() (stop func(), err error) {
	s.stored, s.nudges = make(chan struct{}, 1), make(chan *nats.Msg, 8)
	signal := func(first *atomic.Bool, latest store.Stored) {
		if latest.Previous == 0 {
			first.Store(true)
		}
		select {
		case s.stored <- struct{}{}:
		default:
		}
	}
	var stops []func()
	keep := func(stop func(), failure error) {
		if failure != nil {
			err = failure
		} else {
			stops = append(stops, stop)
		}
	}
	keep(s.input.log.OnStored(s.address, func(latest store.Stored) {
		s.newInput.Store(&latest)
		signal(&s.firstInput, latest)
	}))
	keep(s.control.log.OnStored(s.address, func(latest store.Stored) {
		s.newControl.Store(true)
		signal(&s.firstControl, latest)
	}))
	keep(s.Store.OnTouch(s.address, func() { s.touchedAt.Store(new(time.Now().UTC())) }))
	nudges, failure := s.NATS.ChanSubscribe(nudgeSubject(s.address, s.task.Fence), s.nudges)
	keep(func() { _ = nudges.Unsubscribe() }, failure) // fails only where there is nothing to undo
	return func() {
		for _, stop := range stops {
			stop()
		}
	}, err
}

func (s *server) catchUp(ctx context.Context) error {
	// The next task would read a new stream from its start.
	if s.firstInput.Swap(false) {
		if err := s.input.log.Check(ctx); err != nil {
			return err
		}
	}
	if s.firstControl.Swap(false) {
		if err := s.control.log.Check(ctx); err != nil {
			return err
		}
	}
	if s.newControl.Swap(false) {
		return s.scout(ctx, 0)
	}
	if latest := s.newInput.Swap(nil); latest != nil {
		return s.input.catchUp(ctx, *latest)
	}
	return nil
}

// countTouch restarts the idle period if there has been traffic on a port or terminal.
func (s *server) countTouch() {
	if at := s.touchedAt.Swap(nil); at != nil && at.After(s.record.ActiveAt) {
		s.record.ActiveAt, s.unsaved = *at, true
	}
}
