package temporal

import (
	"context"
	"errors"
	"fmt"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lullwake/lullwake/internal/retry"
	"github.com/lullwake/lullwake/internal/ring"
)

const (
	retention    = 24 * time.Hour
	pollInterval = 50 * time.Millisecond
	callTimeout  = 10 * time.Second
)

// AddNamespace registers a namespace and its search attributes, and waits until the server can act in it.
func (s *Server) AddNamespace(ctx context.Context, namespace string) error {
	conn, err := grpc.NewClient(s.Address(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: pollInterval, Multiplier: 1, MaxDelay: pollInterval},
			MinConnectTimeout: callTimeout,
		}))
	if err != nil {
		return err
	}
	defer conn.Close()
	for range retry.Tries(ctx, retry.Doubling(pollInterval, pollInterval)) {
		if err = prepareNamespace(ctx, conn, namespace); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%w; the last answer was: %w", ctx.Err(), err)
}

func prepareNamespace(ctx context.Context, conn *grpc.ClientConn, namespace string) error {
	service := workflowservice.NewWorkflowServiceClient(conn)
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := service.RegisterNamespace(ctx, &workflowservice.RegisterNamespaceRequest{
		Namespace:                        namespace,
		WorkflowExecutionRetentionPeriod: durationpb.New(retention),
	})
	if err != nil && status.Code(err) != codes.AlreadyExists {
		return err
	}
	attributes := map[string]enumspb.IndexedValueType{}
	for _, name := range ring.Attributes() {
		attributes[name] = enumspb.INDEXED_VALUE_TYPE_KEYWORD
	}
	_, err = operatorservice.NewOperatorServiceClient(conn).AddSearchAttributes(ctx,
		&operatorservice.AddSearchAttributesRequest{Namespace: namespace, SearchAttributes: attributes})
	if err != nil && status.Code(err) != codes.AlreadyExists {
		return err
	}
	// Only the history service, with its shard loaded, can say that a workflow does not exist.
	_, err = service.DescribeWorkflowExecution(ctx, &workflowservice.DescribeWorkflowExecutionRequest{
		Namespace: namespace,
		Execution: &commonpb.WorkflowExecution{WorkflowId: "readiness-probe"},
	})
	if _, absent := errors.AsType[*serviceerror.NotFound](serviceerror.FromStatus(status.Convert(err))); absent {
		return nil
	}
	return err
}
