package service

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/lullwake/lullwake/internal/telemetry"
)

const temporalCallTimeout = 10 * time.Second

// Temporal says how to reach Temporal.
type Temporal struct {
	Address   string
	Namespace string
}

// TemporalFlags declares the flags that fill a Temporal.
func TemporalFlags(f *Flags) *Temporal {
	t := &Temporal{Namespace: client.DefaultNamespace}
	f.StringVar(&t.Address, "temporal-address", "127.0.0.1:7233", "host:port of Temporal's frontend")
	f.Required(&t.Namespace, "temporal-namespace", "the Temporal namespace, which must exist")
	f.Check(func() error {
		if _, port, err := net.SplitHostPort(t.Address); err != nil || port == "" || strings.Contains(t.Address, "/") {
			return fmt.Errorf("%s must be host:port", Setting("temporal-address"))
		}
		return nil
	})
	return t
}

// Connect waits until Temporal answers and has the namespace.
func (t *Temporal) Connect(ctx context.Context) (client.Client, error) {
	options := client.Options{
		HostPort:  t.Address,
		Namespace: t.Namespace,
		Logger:    telemetry.Temporal(*zerolog.Ctx(ctx)),
		ConnectionOptions: client.ConnectionOptions{
			// Messages are small, so compressing them would only cost time.
			GrpcCompression: &client.GrpcCompressionNone{},
			DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: firstRetryDelay, Multiplier: 1.6, Jitter: 0.2, MaxDelay: maxRetryDelay},
				MinConnectTimeout: temporalCallTimeout,
			})},
		},
	}
	var temporal client.Client
	err := waitFor(ctx, "Temporal", t.Address, func() (err error) {
		ctx, cancel := context.WithTimeout(ctx, temporalCallTimeout)
		defer cancel()
		if temporal, err = client.DialContext(ctx, options); err != nil {
			return err
		}
		_, err = temporal.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: t.Namespace})
		if err != nil {
			temporal.Close()
		}
		return err
	})
	return temporal, err
}
