package natscluster_test

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/natscluster"
)

func TestAStreamOutlivesItsLeader(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	cluster, err := natscluster.Start(ctx, natscluster.Config{Binary: harness.Binary(t, "nats-server"), Dir: t.TempDir()})
	require.NoError(t, err)
	defer cluster.Close()
	conn, err := nats.Connect(cluster.URL())
	require.NoError(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "S", Replicas: 3})
	require.NoError(t, err)
	_, err = js.Publish(ctx, "S", []byte("kept"))
	require.NoError(t, err)

	first, err := cluster.Leader(ctx, "S")
	require.NoError(t, err)
	require.Equal(t, stream.CachedInfo().Cluster.Leader, first.Name)
	first.Kill()
	second, err := cluster.Leader(ctx, "S")
	require.NoError(t, err)
	require.NotEqual(t, first.Name, second.Name)
	require.NoError(t, first.Start(ctx))

	_, err = cluster.Leader(ctx, "")
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		message, err := stream.GetMsg(ctx, 1)
		return err == nil && string(message.Data) == "kept"
	}, harness.Patience, 100*time.Millisecond)
}
