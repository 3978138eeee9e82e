package serve

import (
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// steeringFor returns nil for a request that is not about running processes.
func (s *server) steeringFor(request events.Request) *wire.Steer {
	var steer wire.Steer
	switch request := request.(type) {
	case *events.ProcessInput:
		steer = wire.Steer{
			Op: wire.SteerInput, Data: request.Bytes(), Uploaded: request.Object != nil, Offset: request.Offset, Close: request.Close, TTY: request.TTY,
		}
	case *events.ProcessSignal:
		steer = wire.Steer{Op: wire.SteerSignal, Signal: request.Signal}
	case *events.ProcessList:
		steer = wire.Steer{Op: wire.SteerList, Env: request.Env, Source: s.hold.Address.Source()}
	default:
		return nil
	}
	if source, id := events.TargetOf(request); id != "" {
		steer.Target = record.WorkKey(source, id)
	}
	return &steer
}
