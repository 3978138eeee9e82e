package ingest

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/testkit/natstest"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestOnlyTheEventsOfAnAwakeSessionAreLeftForAMoment(t *testing.T) {
	ctx, conn := t.Context(), natstest.New(t)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	streams, err := store.Setup(ctx, conn, store.DefaultSettings())
	require.NoError(t, err)
	log, err := streams.Log(ctx, false)
	require.NoError(t, err)
	p, address := newPacer(), events.Address{Tenant: "a", Session: "s"}
	stop, err := p.listen(streams, log)
	require.NoError(t, err)
	defer stop()

	send := func(subject string) {
		_, err := js.Publish(ctx, subject, []byte("{}"))
		require.NoError(t, err)
	}
	announce := func(state events.State) {
		e, err := events.NewAnswer(address, string(state), events.TypeState, time.Now(), nil, events.StateChange{State: state})
		require.NoError(t, err)
		require.NoError(t, streams.Emit(ctx, address, events.KindState, e, e.ID()))
	}
	raised := func() string {
		select {
		case <-p.Now:
			return "now"
		case <-p.Soon:
			return "soon"
		case <-time.After(time.Minute):
			return "never"
		}
	}

	send(address.InSubject())
	require.Equal(t, "now", raised())
	announce(events.StateIdle)
	require.Eventually(t, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.awake[address]
	}, time.Minute, time.Millisecond)
	send(address.InSubject())
	require.Equal(t, "soon", raised())
	for _, other := range []string{"b.s", "a.not@valid"} {
		send(events.InPrefix + other)
		require.Equal(t, "now", raised(), other)
	}
	announce(events.StateDozing)
	require.Equal(t, "now", raised())
	send(address.InSubject())
	require.Equal(t, "now", raised())
}

func TestEventsThatNobodyAnnouncesArePulledAllTheSame(t *testing.T) {
	const count = 200
	conn := natstest.New(t)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	streams, err := store.Setup(t.Context(), conn, store.DefaultSettings())
	require.NoError(t, err)
	log, err := streams.Log(t.Context(), false)
	require.NoError(t, err)
	consumer, err := log.Consumer(t.Context())
	require.NoError(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	go func() {
		for i := 0; i < count && await.Sleep(ctx, time.Millisecond); i++ {
			_, _ = js.Publish(ctx, events.InPrefix+"a.s", []byte("{}"))
		}
	}()
	pulled := map[uint64]bool{}
	require.NoError(t, consumer.Pull(ctx, store.Pace{}, func(msg *store.Message, _ string) {
		if pulled[msg.Sequence] = true; len(pulled) == count {
			cancel()
		}
	}))
	require.Len(t, pulled, count)
}
