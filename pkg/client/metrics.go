package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/lullwake/lullwake/internal/tunnel"
	"github.com/lullwake/lullwake/pkg/events"
)

// maxMetricsSize bounds what a sandbox can make its reader hold.
const maxMetricsSize = 1 << 20

// ErrNoMetrics means that the session's runner cannot measure its sandbox.
var ErrNoMetrics = errors.New("there are no metrics")

// Metrics returns what the sandbox has used over the last hour of its present pod, oldest first. It
// neither wakes the session nor keeps it awake, and returns none if there is no pod.
func (s *Session) Metrics(ctx context.Context) ([]events.Sample, error) {
	samples := []events.Sample{}
	stream, err := s.openTunnel(ctx, tunnel.Request{Metrics: true}, "")
	switch code := tunnel.CodeOf(err); {
	case code == tunnel.Asleep:
		return samples, nil
	case code == tunnel.Invalid:
		return nil, fmt.Errorf("%w: %w", ErrNoMetrics, err)
	case err != nil:
		return nil, err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { stream.Abort(ctx.Err()) })()
	if err := json.NewDecoder(io.LimitReader(stream, maxMetricsSize)).Decode(&samples); err != nil {
		return nil, fmt.Errorf("%w: read the metrics: %w", ErrUnavailable, err)
	}
	return samples, nil
}
