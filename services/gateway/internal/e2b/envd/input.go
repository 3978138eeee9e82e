package envd

import (
	"context"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/e2b/envd/spec"
	"github.com/lullwake/lullwake/services/gateway/internal/limit"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	// inputPiece is the most input in one event.
	inputPiece = 128 << 10
	// inputPatience allows for the 50 s between an idle SDK's keep-alives.
	inputPatience = 2 * time.Minute
)

func (c *call) input(ctx context.Context, selector *spec.Selector, request events.ProcessInput) (*spec.Nothing, error) {
	return c.steer(ctx, selector, func(work *client.Work) error { return work.Input(ctx, request) })
}

// write returns once the command has taken all of the input.
func (c *call) write(ctx context.Context, selector *spec.Selector, input *spec.Input) error {
	for piece := range slices.Chunk(slices.Concat(input.GetStdin(), input.GetPty()), inputPiece) {
		if _, err := c.input(ctx, selector, events.ProcessInput{Content: events.Content{Base64: piece}}); err != nil {
			return err
		}
	}
	return nil
}

func (c *call) sendInput(ctx context.Context, in *spec.InputRequest) (*spec.Nothing, error) {
	if len(in.GetInput().GetStdin())+len(in.GetInput().GetPty()) == 0 {
		// It still says whether the command takes any.
		return c.input(ctx, in.GetProcess(), events.ProcessInput{})
	}
	return &spec.Nothing{}, c.write(ctx, in.GetProcess(), in.GetInput())
}

func (c *call) streamInput(ctx context.Context, frames *connect.ClientStream[spec.InputFrame]) (*spec.Nothing, error) {
	var selector *spec.Selector
	for began := time.Now(); ; {
		// The patience is for many small frames together.
		c.w.(*limit.Writer).SetPatience(time.Since(began) + inputPatience)
		if !frames.Receive() {
			return &spec.Nothing{}, frames.Err()
		}
		var err error
		switch frame := frames.Msg(); {
		case frame.GetStart() != nil:
			selector = frame.GetStart().GetProcess()
			_, err = c.find(ctx, selector)
		case frame.GetData() != nil && selector == nil:
			err = problem.BadRequest("the stream must name its process before any data")
		case frame.GetData() != nil:
			err = c.write(ctx, selector, frame.GetData().GetInput())
		}
		if err != nil {
			return nil, err
		}
	}
}

func (c *call) closeStdin(ctx context.Context, in *spec.ProcessRequest) (*spec.Nothing, error) {
	nothing, err := c.input(ctx, in.GetProcess(), events.ProcessInput{Close: true})
	if failedAs(err, events.ReasonInputClosed) {
		err = nil
	}
	return nothing, err
}

func (c *call) resize(ctx context.Context, in *spec.UpdateRequest) (*spec.Nothing, error) {
	return c.input(ctx, in.GetProcess(), events.ProcessInput{TTY: sizeOf(in.GetPty())})
}
