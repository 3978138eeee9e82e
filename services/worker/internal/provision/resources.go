package provision

import (
	"context"
	"errors"

	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Resize gives the sandbox the session's own resources, or says why it cannot have them.
func (s *Sandbox) Resize(ctx context.Context, resources events.Resources) (*events.Refusal, error) {
	resizer, resizes := s.Provider.(sandbox.Resizer)
	if !resizes {
		return &events.Refusal{Reason: events.ReasonUnsupported, Message: "it is not a pod, and only the Kubernetes provider can bound CPU and memory"}, nil
	}
	s.resizing.Lock()
	defer s.resizing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	size := sandbox.Size{Container: s.hold.Container, MilliCPU: resources.MilliCPU(), Memory: resources.MemoryBytes()}
	switch err := resizer.Resize(ctx, s.ref(), s.hold.Pod, s.hold.Task.Fence, size); {
	case errors.Is(err, sandbox.ErrNoRoom):
		return &events.Refusal{Reason: events.ReasonNoRoom, Message: err.Error()}, nil
	case errors.Is(err, sandbox.ErrNoResize):
		return &events.Refusal{Reason: events.ReasonUnsupported, Message: err.Error()}, nil
	default:
		return nil, hold.OfSandbox(err)
	}
}
