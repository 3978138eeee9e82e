package serve

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

// news is what reaches Serve over core NATS.
type news struct {
	// stored is raised when newInput or newControl has been set.
	stored               await.Flag
	newInput, newControl atomic.Pointer[store.Stored]
	// first says that a message was the first of its subject, as it is in a new stream.
	first     atomic.Bool
	touchedAt atomic.Pointer[time.Time]
	nudges    chan *nats.Msg
	drafts    chan blob.Writing
	stops     []func()
}

func (s *server) listen() (err error) {
	n, address := &s.news, s.hold.Address
	n.stored, n.nudges = make(await.Flag, 1), make(chan *nats.Msg, 8)
	note := func(slot *atomic.Pointer[store.Stored]) func(store.Stored) {
		return func(latest store.Stored) {
			if latest.Previous == 0 {
				n.first.Store(true)
			}
			slot.Store(&latest)
			n.stored.Raise()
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
	n.drafts = make(chan blob.Writing, 8)
	keep(blob.Uploading.Listen(s.config.NATS, address, func(draft blob.Writing) {
		select {
		case n.drafts <- draft:
		default:
		}
	}))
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
		if scouted := s.inbox.Queue(false).Scouted; latest.Previous <= scouted {
			if latest.Message != nil && latest.Sequence > scouted {
				return s.index(ctx, false, latest.Message)
			}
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

// Temporal can reach a running activity only in the reply to its next heartbeat, and only to
// cancel it. So the workflow's questions reach Serve over core NATS instead.

const nudgeWait = 2 * time.Second

func nudgeSubject(address events.Address, fence uint64) string {
	return fmt.Sprintf("lullwake.sys.nudge.%s.%s.%d", address.Tenant, address.Session, fence)
}

// Nudge asks a Serve task, on whichever worker it runs.
func Nudge(ctx context.Context, conn *nats.Conn, nudge signals.Nudge) (reply signals.Nudged, err error) {
	ctx, cancel := context.WithTimeout(ctx, nudgeWait)
	defer cancel()
	request, _ := json.Marshal(nudge) // a Nudge always encodes
	msg, err := conn.RequestWithContext(ctx, nudgeSubject(nudge.Address, nudge.Fence), request)
	if err == nil {
		err = json.Unmarshal(msg.Data, &reply)
	}
	return reply, err
}

func (s *server) nudged() error {
	var nudge signals.Nudge
	if err := json.Unmarshal(s.nudge.Data, &nudge); err != nil {
		return fmt.Errorf("read a nudge: %w", err)
	}
	s.countTouch()
	s.inbox.Nudged(time.Now(), nudge)
	return nil
}
