package ingest

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	floorInterval = time.Second
	maxPatience   = 2500 * time.Millisecond
	// lookTimeout outlasts a busy NATS, whose slow answers would otherwise all become load on Temporal.
	lookTimeout = 500 * time.Millisecond
	// traceParentSize is that of the only version there is, and maxTraceState what W3C asks to be passed on.
	traceParentSize = 55
	maxTraceState   = 512
)

// consume serves one log until ctx ends or the consumer is deleted.
func consume(ctx context.Context, streams *store.Store, control bool, ring ringFunc, patience patienceFunc) error {
	var log *store.Log
	var consumer *store.Consumer
	err := store.Await(ctx, "the consumer", func() (err error) {
		if log, err = streams.Log(ctx, control); err == nil {
			consumer, err = log.Consumer(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}

	pace := newPacer()
	stopListening, err := pace.listen(streams, log)
	if err != nil {
		return err
	}
	defer stopListening()
	bells := newRinger(ctx, log, ring, patience, consumer.Acknowledge)
	defer bells.stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return followFloor(ctx, consumer, bells) })
	junk := &junk{log: log, consumer: consumer, added: make(await.Flag, 1), held: map[uint64]*heap{}}
	group.Go(func() error { junk.clear(ctx); return nil })
	group.Go(func() error {
		return consumer.Pull(ctx, pace.Pace, func(msg *store.Message, receipt string) {
			if address, e, unusable := store.EventIn(msg); unusable != nil {
				junk.add(msg.Sequence, receipt)
			} else {
				bells.add(address, msg.Sequence, deliveryOf(msg, e, receipt))
			}
		})
	})
	if err := group.Wait(); !errors.Is(err, store.ErrConsumerGone) {
		return err
	}
	return nil
}

// whileAwake holds back the doorbell of a session that is awake. That one hears of its events from
// the stream, and needs a doorbell only if its workflow is gone.
func whileAwake(streams *store.Store, ackWait time.Duration) patienceFunc {
	return func(ctx context.Context, address events.Address) (time.Duration, record.Cursor) {
		ctx, cancel := context.WithTimeout(ctx, lookTimeout)
		defer cancel()
		r, err := streams.Record(ctx, address)
		if err != nil || !r.Change.State.TakesWork() {
			return 0, record.Cursor{}
		}
		// It rings well before the event would be delivered again, or the session fall asleep.
		return min(maxPatience, ackWait/4, cmp.Or(r.IdleTimeout/2, maxPatience)), r.Input
	}
}

// followFloor keeps the doorbells' floor recent. An old one is still true.
func followFloor(ctx context.Context, consumer *store.Consumer, bells *ringer) error {
	for range await.Ticks(ctx, floorInterval) {
		if floor, err := consumer.Floor(ctx); err == nil {
			bells.floor.Store(floor)
		} else if errors.Is(err, store.ErrConsumerGone) {
			return err
		}
	}
	return nil
}

func deliveryOf(msg *store.Message, e event.Event, receipt string) delivery {
	return delivery{
		receipt: receipt, storedAt: msg.Time, stops: events.TraitsOf(e.Type()).Stops,
		traceParent: extension(e, "traceparent", traceParentSize), traceState: extension(e, "tracestate", maxTraceState),
	}
}

// extension returns an attribute of at most limit bytes, or else nothing.
func extension(e event.Event, name string, limit int) string {
	if value, _ := e.Extensions()[name].(string); len(value) <= limit {
		return value
	}
	return ""
}
