package service

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/lullwake/lullwake/pkg/events"
)

// DependOnNATS is [DependOnStream] for the input stream.
func DependOnNATS(ctx context.Context, conn *nats.Conn) { DependOnStream(ctx, conn, events.InStream) }

// DependOnStream asks for a stream: a server can be connected and have lost its quorum.
func DependOnStream(ctx context.Context, conn *nats.Conn, name string) {
	DependOn(ctx, "NATS", func(ctx context.Context) error {
		if !conn.IsConnected() {
			return nats.ErrDisconnected
		}
		js, err := jetstream.New(conn)
		if err == nil {
			_, err = js.Stream(ctx, name)
		}
		return err
	})
}

// DependOnTemporal asks for the namespace: Temporal's own health check passes without a database,
// and with credentials that have expired.
func DependOnTemporal(ctx context.Context, temporal client.Client, namespace string) {
	DependOn(ctx, "Temporal", func(ctx context.Context) error {
		_, err := temporal.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: namespace})
		return err
	})
}
