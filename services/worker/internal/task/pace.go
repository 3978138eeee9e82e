package task

import (
	"time"

	"github.com/lullwake/lullwake/internal/wire"
)

// A runner that has been tampered with is held to about the sink's own rate, with room for a
// backlog. What it has used is in the record, so that a new stream or pod is no fresh start.

// emitUnit is the size for which an event counts once more, since all sessions share the storage.
const emitUnit = 4 << 10

// emitCost is how much of the sandbox's time an event of some size uses up.
func (r *reader) emitCost(size int) time.Duration {
	return time.Duration(1+size/emitUnit) * time.Second / time.Duration(4*r.runner.setup.EventRate)
}

func (r *reader) chargeEmit(size int) {
	paidAt := r.record.EmitsPaidAt
	if now := time.Now().UTC(); paidAt.Before(now) {
		paidAt = now
	}
	r.record.EmitsPaidAt, r.unsaved = paidAt.Add(r.emitCost(size)), true
}

// outbox returns the runner's records, or while it has emitted too much, a channel that says
// when to ask again.
func (r *reader) outbox() (records <-chan wire.OutboxItem, resume <-chan time.Time) {
	const backlog = 10 * time.Second
	if resume = timerFor(r.record.EmitsPaidAt.Add(-backlog - r.emitCost(wire.MaxEvent))); resume != nil {
		return nil, resume
	}
	return r.runner.Outbox(), nil
}
