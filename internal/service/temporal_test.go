package service

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
)

// deadlines answers with nothing, and tells how long it was given for that.
type deadlines struct {
	workflowservice.UnimplementedWorkflowServiceServer
	given chan time.Duration
}

func TestTemporalHoldsNoPollForAsLongAsAHeartbeat(t *testing.T) {
	fake := &deadlines{given: make(chan time.Duration, 1)}
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if _, dialling := request.(*workflowservice.GetSystemInfoRequest); dialling {
			return &workflowservice.GetSystemInfoResponse{}, nil
		}
		deadline, _ := ctx.Deadline()
		fake.given <- time.Until(deadline)
		return next(ctx, request)
	}))
	workflowservice.RegisterWorkflowServiceServer(server, fake)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	temporal, err := (&Temporal{Address: listener.Addr().String()}).Dial(t.Context())
	require.NoError(t, err)
	defer temporal.Close()

	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	_, _ = temporal.WorkflowService().PollActivityTaskQueue(ctx, &workflowservice.PollActivityTaskQueueRequest{})
	require.LessOrEqual(t, <-fake.given, pollTime)
	_, _ = temporal.WorkflowService().PollWorkflowTaskQueue(ctx, &workflowservice.PollWorkflowTaskQueueRequest{})
	require.LessOrEqual(t, <-fake.given, pollTime)
	_, _ = temporal.WorkflowService().GetWorkflowExecutionHistory(ctx, &workflowservice.GetWorkflowExecutionHistoryRequest{})
	require.Greater(t, <-fake.given, time.Minute)
}
