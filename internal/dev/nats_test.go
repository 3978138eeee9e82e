package dev

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

func TestStreamsCanChangeAfterTheDiskHasFilled(t *testing.T) {
	create := func(n *natsServer, name string, size int64) {
		defer n.stop()
		conn, err := nats.Connect(n.url)
		require.NoError(t, err)
		defer conn.Close()
		js, err := jetstream.New(conn)
		require.NoError(t, err)
		_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: name, MaxBytes: size})
		require.NoError(t, err)
	}
	const moreThanTheDisk = 1 << 55
	dir := t.TempDir()
	roomy, err := startNATSWithin(t.Context(), 0, dir, "pw", moreThanTheDisk)
	require.NoError(t, err)
	create(roomy, "old", moreThanTheDisk)

	cramped, err := startNATS(t.Context(), 0, dir, "pw")
	require.NoError(t, err)
	create(cramped, "new", 1<<20)
}
