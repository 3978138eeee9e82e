package provision

import (
	"context"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// AtHand returns a sandbox that is ready and needs no Start, or else the zero status.
func (s *Sandbox) AtHand(ctx context.Context) (sandbox.Status, error) {
	if s.hold.Dozes() {
		// That the pod is still there shows soon enough.
		return s.hold.Task.Sandbox, nil
	}
	return s.takeSpare(ctx)
}
