package provision

import (
	"context"
	"io"
	"time"

	"github.com/lullwake/lullwake/internal/reach"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

func (s *Sandbox) dial(ctx context.Context, timeout time.Duration) (io.ReadWriteCloser, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	h, status := s.hold, s.hold.Task.Sandbox
	conn, err := s.Runners.Dial(ctx, reach.Target{
		Endpoint: sandbox.Endpoint{Ref: s.ref(), Name: status.Name, Container: h.Container},
		PodUID:   status.PodUID, Address: status.Address, Pin: h.Pin,
	})
	if err != nil {
		return nil, unreachable(err)
	}
	if h.Pin.PodUID != status.PodUID {
		// If a pin has just failed, to move again at once could go on for ever.
		s.late = conn.Late
	}
	h.SetPin(conn.Pin)
	return conn.ReadWriteCloser, nil
}

// FoundDirect reports whether the pod's address has answered since the runner was reached another way.
func (s *Sandbox) FoundDirect() bool {
	select {
	case pin := <-s.late:
		s.hold.SetPin(pin)
		return pin != record.Pin{}
	default:
		return false
	}
}
