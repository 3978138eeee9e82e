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
	return s.resizePod(ctx, s.hold.Pod, resources)
}

func (s *Sandbox) resizePod(ctx context.Context, pod string, resources events.Resources) (*events.Refusal, error) {
	resizer, resizes := s.Provider.(sandbox.Resizer)
	if !resizes {
		return &events.Refusal{Reason: events.ReasonUnsupported, Message: "it is not a pod, and only the Kubernetes provider can bound CPU and memory"}, nil
	}
	s.resizing.Lock()
	defer s.resizing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	switch err := resizer.Resize(ctx, s.ref(), pod, s.hold.Task.Fence, s.sizeOf(resources)); {
	case errors.Is(err, sandbox.ErrNoRoom):
		return &events.Refusal{Reason: events.ReasonNoRoom, Message: err.Error()}, nil
	case errors.Is(err, sandbox.ErrNoResize):
		return &events.Refusal{Reason: events.ReasonUnsupported, Message: err.Error()}, nil
	default:
		return nil, hold.OfSandbox(err)
	}
}

func (s *Sandbox) sizeOf(resources events.Resources) sandbox.Size {
	return sandbox.Size{Container: s.hold.Container, MilliCPU: resources.MilliCPU(), Memory: resources.MemoryBytes()}
}

// resume asks for a pod, which is to have the record's resources if the sandbox may have others.
func (s *Sandbox) resume(ctx context.Context) (sandbox.Status, error) {
	h := s.hold
	if resizer, resizes := s.Provider.(sandbox.Resizer); resizes && h.Resizing && h.Resources != (events.Resources{}) {
		if err := resizer.Resize(ctx, s.ref(), "", h.Task.Fence, s.sizeOf(h.Resources)); err != nil && !errors.Is(err, sandbox.ErrNoResize) {
			return sandbox.Status{}, hold.OfSandbox(err)
		}
	}
	return provided(s.Provider.Resume(ctx, s.ref(), h.Task.Fence))
}
