package provision

import (
	"context"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// AtHand returns a sandbox that is ready and needs no Start, or else the zero status.
func (s *Sandbox) AtHand(context.Context) (sandbox.Status, error) {
	return sandbox.Status{}, nil
}
