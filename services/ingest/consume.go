package ingest

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// prefetch bounds the messages, of up to a megabyte each, that wait in memory.
	prefetch = 64
	// pullExpiry and its heartbeat bound how long a pull lost in a failover goes unnoticed.
	pullExpiry    = 5 * time.Second
	pullHeartbeat = time.Second
	floorInterval = time.Second
)

// consume serves one log until ctx ends or the consumer is deleted.
func consume(ctx context.Context, streams *store.Store, control bool, ring ringFunc) error {
	var log *store.Log
	var consumer jetstream.Consumer
	err := store.Await(ctx, "the consumer", func() (err error) {
		if log, err = streams.Log(ctx, control); err == nil {
			consumer, err = log.Consumer(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}

	bells := newRinger(ctx, control, ring, streams.Acknowledge)
	defer bells.stop()
	pull, err := consumer.Consume(func(msg jetstream.Msg) { admit(ctx, log, bells, msg) },
		jetstream.PullMaxMessages(prefetch), jetstream.PullExpiry(pullExpiry), jetstream.PullHeartbeat(pullHeartbeat))
	if err != nil {
		return err
	}
	closed := pull.Closed()
	defer func() {
		// Draining hands the prefetched messages to the ringer, which gives them back.
		pull.Drain()
		select {
		case <-closed:
		case <-time.After(time.Second):
			pull.Stop()
		}
	}()

	ticker := time.NewTicker(floorInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-closed:
			return nil
		case <-ticker.C:
		}
		attempt, cancel := context.WithTimeout(ctx, pullExpiry)
		info, err := consumer.Info(attempt)
		cancel()
		if errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil
		}
		if err == nil {
			bells.floor.Store(info.AckFloor.Stream)
		}
	}
}

// admit passes an event on to the ringer, and dead-letters anything else. A message that it
// fails to deal with stays unacknowledged, and comes again.
func admit(ctx context.Context, log *store.Log, bells *ringer, msg jetstream.Msg) {
	meta, err := msg.Metadata()
	if err != nil {
		zerolog.Ctx(ctx).Error().Err(err).Msg("a delivery has no JetStream metadata")
		return
	}
	sequence := meta.Sequence.Stream
	address, unusable := events.ParseSubject(msg.Subject())
	if unusable == nil {
		e, err := events.Decode(msg.Headers(), msg.Data())
		if unusable = err; err == nil {
			traceParent, _ := e.Extensions()["traceparent"].(string)
			bells.add(address, sequence, msg.Reply(), traceParent)
			return
		}
	}

	letter := &store.Message{Subject: msg.Subject(), Sequence: sequence, Header: msg.Headers(), Data: msg.Data()}
	if err = log.DeadLetter(ctx, letter, unusable); err == nil {
		err = msg.Ack()
	}
	// The cause quotes the message, so it goes with the letter and not into the log.
	zerolog.Ctx(ctx).Warn().Err(err).Str("subject", msg.Subject()).Uint64("sequence", sequence).
		Bool("stored", err == nil).Msg("dead letter")
}
