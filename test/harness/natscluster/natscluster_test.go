package natscluster_test

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/natscluster"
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
	// A young cluster refuses or drops requests now and then.
	eventually := func(try func(context.Context) error) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			assert.NoError(c, try(ctx))
		}, harness.Patience, 100*time.Millisecond)
	}
	var stream jetstream.Stream
	eventually(func(ctx context.Context) (err error) {
		stream, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: "S", Replicas: 3})
		return err
	})
	eventually(func(ctx context.Context) error {
		_, err := js.Publish(ctx, "S", []byte("kept"))
		return err
	})
	info, err := stream.Info(ctx)
	require.NoError(t, err)

	first, err := cluster.Leader(ctx, "S")
	require.NoError(t, err)
	require.Equal(t, info.Cluster.Leader, first.Name)
	first.Kill()
	second, err := cluster.Leader(ctx, "S")
	require.NoError(t, err)
	require.NotEqual(t, first.Name, second.Name)
	require.NoError(t, first.Start(ctx))

	_, err = cluster.Leader(ctx, "")
	require.NoError(t, err)
	var message *jetstream.RawStreamMsg
	eventually(func(ctx context.Context) (err error) {
		message, err = stream.GetMsg(ctx, 1)
		return err
	})
	require.Equal(t, "kept", string(message.Data))
}
