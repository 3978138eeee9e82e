package provision

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// shrinkTimeout is short because a wake that comes meanwhile has to wait.
const shrinkTimeout = 3 * time.Second

// shrink cuts the requests of a dozer's pod, where the cluster can, and reports on the sandbox.
func (s *Sandbox) shrink(ctx context.Context) (sandbox.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, shrinkTimeout)
	defer cancel()
	status, err := s.observe(ctx)
	resizer, resizes := s.Provider.(sandbox.Resizer)
	if err != nil || !resizes || !s.hold.Dozes() || status.Phase != sandbox.PhaseReady {
		return status, err
	}
	if err = resizer.Shrink(ctx, s.ref(), s.hold.Pod, s.hold.Task.Fence); errors.Is(err, sandbox.ErrNoResize) {
		zerolog.Ctx(ctx).Debug().Err(err).Msg("the session dozes at its full size")
		err = nil
	}
	return status, hold.OfSandbox(err)
}

// Restorer returns a call that gives the pod its requests back, and may be made on any goroutine.
func (s *Sandbox) Restorer() func(context.Context) error {
	ref, pod, fence := s.ref(), s.hold.Pod, s.hold.Task.Fence
	return func(ctx context.Context) error {
		resizer, resizes := s.Provider.(sandbox.Resizer)
		if !resizes {
			return nil
		}
		s.resizing.Lock()
		defer s.resizing.Unlock()
		ctx, cancel := context.WithTimeout(ctx, providerTimeout)
		defer cancel()
		return resizer.Restore(ctx, ref, pod, fence)
	}
}
