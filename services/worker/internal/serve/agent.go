package serve

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// A runner that has been tampered with is held to about the sink's own rate, with room for a
// backlog. What it has used is in the record, so that a new stream or pod is no fresh start.
const (
	emitBacklog = 10 * time.Second
	// emitUnit is the size for which an event counts once more, since all sessions share the storage.
	emitUnit = 4 << 10
)

// emitCost is how much of the sandbox's time an event of some size uses up.
func (s *server) emitCost(size int) time.Duration {
	return time.Duration(1+size/emitUnit) * time.Second / time.Duration(4*s.setup.EventRate)
}

// outbox returns the runner's, or while it has emitted too much, when to ask again.
func (s *server) outbox() (items <-chan wire.OutboxItem, resumeAt time.Time) {
	if resumeAt = s.hold.EmitsPaidAt.Add(-emitBacklog - s.emitCost(wire.MaxEvent)); resumeAt.After(time.Now()) {
		return nil, resumeAt
	}
	return s.runner.Outbox(), time.Time{}
}

// forward publishes an event that the sandbox emitted.
func (s *server) forward(ctx context.Context, item wire.OutboxItem) (err error) {
	if err := s.awaitOutput(); err != nil {
		return err
	}
	h, now := s.hold, time.Now()
	h.EmitsPaidAt = now.UTC().Add(max(0, h.EmitsPaidAt.Sub(now)) + s.emitCost(len(item.Event)))
	h.SaveLater()
	e, dropped := s.inbox.Emitted(now, item.Key, item.Event)
	switch {
	case dropped != nil:
	case events.TraitsOf(e.Type()).FromAgent:
		err = s.request(ctx, e, item.Offset)
	case h.Store.Exhausted(ctx, h.Address.Tenant):
		dropped = errors.New("the tenant has used its storage budget")
		s.inbox.DroppedEmitted(item.Key)
	default:
		err = h.Store.Emit(ctx, h.Address, events.KindAgent, e, fmt.Sprintf("agent-%s-%d", h.Journal, item.Offset))
	}
	if store.TooLarge(err) {
		dropped, err = err, nil
	}
	if dropped != nil {
		zerolog.Ctx(ctx).Warn().Err(dropped).Msg("dropped an event from the sandbox")
	}
	return err
}

// request puts the agent's own wake, suspend or close in the session's queue, where it is judged
// like anyone's. A repeat after a crash is a duplicate there.
func (s *server) request(ctx context.Context, e event.Event, offset uint64) error {
	err := s.logs[false].Append(ctx, s.hold.Address, e, events.Actor{Via: events.ViaSandbox})
	if !store.Refused(err) {
		return err
	}
	// Waiting for room would stop the outbox, and with it the work that makes room.
	cause := events.Parse(e).Cause
	cause.Sequence = offset
	return s.publishResult(ctx, &record.Entry{Cause: cause, Log: s.hold.Journal, SettledAt: time.Now().UTC(), Result: &events.Result{
		Outcome: events.OutcomeRejected, Reason: events.ReasonQuota, Message: "the session's queue is full",
	}}, s.hold.Journal, cause)
}
