package ingest

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	floorInterval = time.Second
	maxPatience   = 2500 * time.Millisecond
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

	bells := newRinger(ctx, control, ring, patience, consumer.Acknowledge)
	defer bells.stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return followFloor(ctx, consumer, bells) })
	group.Go(func() error {
		return consumer.Pull(ctx, func(msg *store.Message, receipt string) {
			if unusable := admit(bells, msg, receipt); unusable != nil && deadLetter(ctx, log, msg, unusable) {
				consumer.Acknowledge(receipt, true)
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
	return func(ctx context.Context, address events.Address) time.Duration {
		ctx, cancel := context.WithTimeout(ctx, burstGap)
		defer cancel()
		record, err := streams.Record(ctx, address)
		if state := record.Change.State; err != nil || state != events.StateRunning && state != events.StateIdle {
			return 0
		}
		// It rings well before the event would be delivered again, or the session fall asleep.
		return min(maxPatience, ackWait/4, cmp.Or(record.IdleTimeout/2, maxPatience))
	}
}

// followFloor keeps the doorbells' floor recent. An old one is still true.
func followFloor(ctx context.Context, consumer *store.Consumer, bells *ringer) error {
	ticker := time.NewTicker(floorInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		floor, err := consumer.Floor(ctx)
		if errors.Is(err, store.ErrConsumerGone) {
			return err
		}
		if err == nil {
			bells.floor.Store(floor)
		}
	}
}

// admit passes an event on to the ringer, or says why the message is not one.
func admit(bells *ringer, msg *store.Message, receipt string) error {
	address, err := events.ParseSubject(msg.Subject)
	if err != nil {
		return err
	}
	e, err := events.Decode(msg.Header, msg.Data)
	if err != nil {
		return err
	}
	bells.add(address, msg.Sequence, delivery{
		receipt: receipt, storedAt: msg.Time, stops: e.Type() == events.TypeSessionSuspend || e.Type() == events.TypeSessionClose,
		traceParent: extension(e, "traceparent", traceParentSize), traceState: extension(e, "tracestate", maxTraceState),
	})
	return nil
}

// extension returns an attribute of at most limit bytes, or else nothing.
func extension(e event.Event, name string, limit int) string {
	if value, _ := e.Extensions()[name].(string); len(value) <= limit {
		return value
	}
	return ""
}

// deadLetter reports whether the letter was stored. If not, the message comes again.
func deadLetter(ctx context.Context, log *store.Log, msg *store.Message, cause error) bool {
	err := log.DeadLetter(ctx, msg, cause)
	// The cause quotes the message, so it goes with the letter and not into the log.
	zerolog.Ctx(ctx).Warn().Err(err).Str("subject", msg.Subject).Uint64("sequence", msg.Sequence).Func(func(line *zerolog.Event) {
		if address, err := events.ParseSubject(msg.Subject); err == nil {
			line.Str("tenant", address.Tenant).Str("session", address.Session)
		}
	}).Bool("stored", err == nil).Msg("dead letter")
	return err == nil
}
