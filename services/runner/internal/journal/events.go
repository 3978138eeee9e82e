package journal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/wire"
)

// quiesceHold is how long a refused Quiesce keeps events out, so that the outbox can drain for
// the next. Without it a steady emitter would keep its session from ever sleeping.
const quiesceHold = 5 * time.Second

// Why an event was not taken within its time.
var (
	ErrUnbound = errors.New("no worker has attached to this sandbox yet")
	ErrAsleep  = errors.New("the session is going to sleep")
	ErrFull    = errors.New("too much is waiting to be delivered")
)

// Event durably adds an event, waiting until ctx ends for the outbox to take it. The item has
// the given key if that work is still running.
func (j *Journal) Event(ctx context.Context, key string, event []byte) error {
	r := wire.OutboxItem{Key: key, Event: event}
	if err := r.Validate(); err != nil {
		return fmt.Errorf("an item that breaks the protocol: %w", err)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for {
		if w := j.state.Work[key]; w == nil || w.finished {
			r.Key = ""
		}
		obstacle := j.barred
		if obstacle == nil {
			// Events may use more than output may, so that a flood of output cannot starve them.
			most := j.state.Ring / 2
			err := j.put(r, nil, min(j.free(), most-min(most, j.used())))
			if !errors.Is(err, ErrNoRoom) || len(j.entries) == 0 {
				return err
			}
			obstacle = ErrFull
		}
		if j.await(ctx) != nil {
			return obstacle
		}
	}
}

// Quiesce reports whether all work has ended and the whole outbox is acknowledged. If so, no
// event is taken until the next Bind.
func (j *Journal) Quiesce() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.running > 0 {
		return false
	}
	j.bar(ErrAsleep)
	if j.empty() {
		return true
	}
	var hold *time.Timer
	hold = time.AfterFunc(quiesceHold, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		if j.hold == hold {
			j.bar(nil)
		}
	})
	j.hold = hold
	return false
}

// bar makes events wait for the given reason, or with nil lets them in.
func (j *Journal) bar(reason error) {
	if j.hold != nil {
		j.hold.Stop()
		j.hold = nil
	}
	if reason == nil && j.barred != nil {
		j.announce()
	}
	j.barred = reason
}

// Sync makes every item so far durable.
func (j *Journal) Sync() error { return syncData(j.file.f) }

// Drained reports whether the whole outbox is acknowledged.
func (j *Journal) Drained() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.entries) == 0
}
