package provision

import (
	"context"
	"io"
	"time"

	"github.com/lullwake/lullwake/internal/reach"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// failedPinPause keeps a session from going to and fro, if its pod's address always answers late.
const failedPinPause = 30 * time.Second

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
	if s.late = conn.Late; h.Pin.PodUID == status.PodUID {
		s.lateFrom = time.Now().Add(failedPinPause)
	}
	h.SetPin(conn.Pin)
	return conn.ReadWriteCloser, nil
}

// FoundDirect reports whether the pod's address has answered since the runner was reached another way.
func (s *Sandbox) FoundDirect() bool {
	if time.Now().Before(s.lateFrom) {
		return false
	}
	select {
	case pin := <-s.late:
		s.hold.SetPin(pin)
		return pin != record.Pin{}
	default:
		return false
	}
}
