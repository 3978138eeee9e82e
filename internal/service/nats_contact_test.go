package service

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/testkit/natstest"
)

func TestAServerWhoseJetStreamDoesNotAnswerIsLeftForAnother(t *testing.T) {
	const withoutJetStream = "accounts { A { users: [{user: a, password: a}] } }\nno_auth_user: a"
	minority, majority := natstest.Start(t, withoutJetStream), natstest.Start(t, "")
	conn, err := nats.Connect(minority.ClientURL()+","+majority.ClientURL(), nats.DontRandomize(), nats.ReconnectWait(time.Millisecond))
	require.NoError(t, err)
	defer conn.Close()

	var c contact
	var wasOutOfTouch atomic.Bool
	go c.keep(t.Context(), conn, 20*time.Millisecond, func(ctx context.Context) error {
		if !c.InTouch() {
			wasOutOfTouch.Store(true)
		}
		// That there is no such stream is an answer.
		return checkStream(ctx, conn, "ABSENT")
	})
	require.Eventually(t, func() bool { return conn.ConnectedUrl() == majority.ClientURL() && c.InTouch() }, time.Minute, time.Millisecond)
	require.True(t, wasOutOfTouch.Load())
}

func TestAStreamThatOnlyAMinorityDescribesHasNoQuorum(t *testing.T) {
	near, far, unknown := &jetstream.PeerInfo{Active: time.Second}, &jetstream.PeerInfo{Active: 5 * time.Second, Current: true}, &jetstream.PeerInfo{}
	led := func(leader string, replicas ...*jetstream.PeerInfo) bool {
		return hasQuorum(&jetstream.ClusterInfo{Leader: leader, Replicas: replicas})
	}
	require.True(t, hasQuorum(nil))
	require.True(t, led("a"))
	require.True(t, led("a", near, far))
	require.False(t, led("a", far, far))
	require.False(t, led("a", far, unknown))
	require.False(t, led("", near, near))
}

func TestConnectionsToOneServerShareAQuestion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cs Contacts
		fails, answers := func() error { return nats.ErrTimeout }, func() error { return nil }
		require.Error(t, cs.share("minority", fails))
		require.Error(t, cs.share("minority", answers))
		require.NoError(t, cs.share("majority", answers))
		time.Sleep(2 * contactInterval)
		require.NoError(t, cs.share("minority", answers))
	})
}

func TestEachOfManyConnectionsIsAskedAbout(t *testing.T) {
	server := natstest.Start(t, "")
	var cs Contacts
	asks, err := natstest.Connect(t, server).SubscribeSync("$JS.API.STREAM.INFO.*")
	require.NoError(t, err)
	natstest.Connect(t, server, cs.Keep(t.Context()))
	_, err = asks.NextMsg(time.Minute)
	require.NoError(t, err)
}
