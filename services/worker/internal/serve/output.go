package serve

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/pkg/events"
)

// storing is the output event that NATS is taking while the loop makes the next. No second may
// follow it there: if this one were lost and that one not, the stream would have them out of order.
type storing struct {
	// stored is nil if there is none.
	stored <-chan error
	// acknowledge is how much of its outbox the runner may forget after that.
	acknowledge uint64
}

var bodies = sync.Pool{New: func() any { return new([]byte) }}

func (s *server) publishOutput(ctx context.Context, publish inbox.PublishOutput) error {
	entry, output, address := &publish.Entry, publish.Output, s.hold.Address
	counted := s.hold.Store.ExpectOutput(address.Tenant, int64(len(output.Text)+len(output.Base64)))
	id := fmt.Sprintf("%s-%s-%d-%d", output.Stream, entry.Log, entry.Cause.Sequence, output.Offset)
	body := bodies.Get().(*[]byte)
	envelope, err := events.NewAnswer(address, id, events.TypeOutput, time.Now(), &entry.Cause, nil)
	if err == nil {
		*body, err = api.AppendOutput((*body)[:0], envelope, output)
	}
	if err == nil {
		err = s.awaitOutput()
	}
	if err != nil {
		counted()
		return err
	}
	stored := make(chan error, 1)
	s.storing.stored = stored
	go func() {
		err := s.hold.Store.EmitEncoded(ctx, address, events.KindOutput, *body, id)
		counted()
		bodies.Put(body)
		stored <- err
	}()
	return nil
}

// acknowledge lets the runner forget its outbox up to an offset, once the output so far is stored.
func (s *server) acknowledge(through uint64) {
	if s.storing.acknowledge = through; s.storing.stored == nil {
		s.runner.Ack(through)
	}
}

// awaitOutput must come before anything else that is written or said to the runner.
func (s *server) awaitOutput() error {
	if s.storing.stored == nil {
		return nil
	}
	return s.outputStored(<-s.storing.stored)
}

func (s *server) outputStored(err error) error {
	if s.storing.stored = nil; err == nil {
		s.runner.Ack(s.storing.acknowledge)
	}
	return err
}
