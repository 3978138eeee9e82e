package provision

import (
	"context"
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Get reads the sandbox's status.
func (s *Sandbox) Get(ctx context.Context) (sandbox.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	return provided(s.Provider.Get(ctx, s.ref()))
}

// TakeLeave attaches to the runner of a session that is falling asleep, and sets nothing going.
// drained says that the runner has no work, and nothing to send.
func (s *Sandbox) TakeLeave(ctx context.Context, status sandbox.Status) (client *wire.Client, welcome wire.Welcome, drained bool, err error) {
	s.hold.Task.Sandbox, s.parting = status, true
	conn, err := s.dial(ctx, connectTimeout)
	if err != nil {
		return nil, welcome, false, err
	}
	if client, welcome, err = s.greet(ctx, conn, s.Setup(), connectTimeout); err != nil {
		return nil, welcome, false, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if drained, err = client.Quiesce(ctx); err != nil {
		_ = client.Close() // no work has been sent
		return nil, welcome, false, unreachable(err)
	}
	return client, welcome, drained, nil
}

func (s *Sandbox) shed(ctx context.Context) (sandbox.Status, error) {
	status, err := provided(s.Provider.Delete(ctx, s.ref()))
	if err == nil && status.Phase == sandbox.PhaseAbsent {
		s.hold.Discarded(time.Now())
	}
	return status, err
}

// regainResources gives the new sandbox of a session that has slept as a snapshot those that the last had.
func (s *Sandbox) regainResources(ctx context.Context) error {
	h := s.hold
	if !h.Stowed || h.Resources == (events.Resources{}) {
		return nil
	}
	refusal, err := s.resizePod(ctx, h.Task.Sandbox.PodUID, h.Resources)
	if refusal != nil {
		return hold.Refused(fmt.Errorf("its new sandbox cannot have the session's resources; try again, or open it with less: %s", refusal.Message))
	}
	return err
}
