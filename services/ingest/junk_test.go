package ingest

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/testkit/natstest"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestNoDoorbellWaitsForDeadLetters(t *testing.T) {
	const held, count, patience = 200, 500, 2 * time.Minute
	usual := maxJunkHeld
	maxJunkHeld = held
	t.Cleanup(func() { maxJunkHeld = usual })
	ctx := t.Context()
	conn := natstest.New(t)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	settings := store.DefaultSettings()
	settings.AckWait = time.Second
	streams, err := store.Setup(ctx, conn, settings)
	require.NoError(t, err)

	// Letters are heard and never acknowledged, so that each takes as long as it can.
	dead, err := js.Stream(ctx, events.DeadStream)
	require.NoError(t, err)
	sound, deaf := dead.CachedInfo().Config, dead.CachedInfo().Config
	deaf.Subjects = []string{"nothing"}
	_, err = js.UpdateStream(ctx, deaf)
	require.NoError(t, err)
	noisy, sleeper := events.Address{Tenant: "a", Session: "noisy"}, events.Address{Tenant: "b", Session: "sleeper"}
	_, err = conn.SubscribeSync(noisy.DeadSubject())
	require.NoError(t, err)

	for range count {
		_, err = js.Publish(ctx, noisy.InSubject(), []byte("x"))
		require.NoError(t, err)
	}
	_, err = js.Publish(ctx, sleeper.InSubject(), []byte(`{"specversion":"1.0","id":"1","source":"me","type":"dev.lullwake.session.wake"}`))
	require.NoError(t, err)

	rung, ended := make(chan events.Address, 1), make(chan error)
	go func() {
		ended <- consume(ctx, streams, false, func(_ context.Context, address events.Address, _ signals.Doorbell) error {
			select {
			case rung <- address:
			default:
			}
			return nil
		}, func(context.Context, events.Address) (time.Duration, record.Cursor) { return 0, record.Cursor{} })
	}()
	t.Cleanup(func() { require.NoError(t, <-ended) })
	select {
	case address := <-rung:
		require.Equal(t, sleeper, address)
	case <-time.After(patience):
		require.Fail(t, "the doorbell waits behind the dead letters")
	}

	consumer, err := js.Consumer(ctx, events.InStream, store.Describe(0).Consumer)
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		info, err := consumer.Info(ctx)
		return err == nil && info.NumAckPending < held+100
	}, patience, 20*time.Millisecond, "enough junk would use up the consumer")

	_, err = js.UpdateStream(ctx, sound)
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		info, err := dead.Info(ctx)
		return err == nil && info.State.Msgs == count
	}, patience, 20*time.Millisecond, "a message got no letter")
}
