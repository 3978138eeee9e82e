package task

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// queueFor is how long Queue waits before it reports back, so that the workflow can close.
	queueFor = 15 * time.Second
	// queuePoll, times a session's place in the queue, is how often it looks for a slot.
	queuePoll = 200 * time.Millisecond
	// evictors is how many at the front of a queue make room, since each reads the holders' records.
	evictors = 8
	// evictAfter spares a session that is only between two commands.
	evictAfter = time.Second
	// stuckAfter is how long a queue counts on a holder that ought to be making room.
	stuckAfter = 30 * time.Second
)

// returnTickets gives up the slots that the record shows no use for. Every task does it, so a
// crash at any point leaks none.
func (h *hold) returnTickets(ctx context.Context) error {
	if atRest(h.record.Change.State) {
		if err := h.Store.Leave(ctx, store.AwakeLine, h.address, h.save); err != nil {
			return err
		}
	}
	if h.record.Open {
		return nil
	}
	return h.Store.Leave(ctx, store.OpenLine, h.address, h.save)
}

func atRest(state events.State) bool {
	return state == "" || state == events.StateSuspended || state == events.StateFailed || state == events.StateClosed
}

// mayOpen takes a slot of the quota of open sessions, which nobody queues for.
func (h *hold) mayOpen(ctx context.Context, limit int) (bool, error) {
	ticket, err := h.Store.Join(ctx, store.OpenLine, h.address)
	if err != nil || limit == 0 {
		return err == nil, err
	}
	ahead, err := ticket.Ahead(ctx)
	if err != nil || len(ahead) < limit {
		return err == nil, err
	}
	return false, h.Store.Leave(ctx, store.OpenLine, h.address, h.save)
}

// candidacy is one task's wait for a slot of the quota of awake sessions.
type candidacy struct {
	*hold
	ticket *store.Ticket
	// place counts the queued sessions ahead.
	place int
	// roused are the holders that this task has had look at themselves.
	roused map[string]bool
}

// seek says what a session that needs a sandbox is to do next.
func (c *candidacy) seek(ctx context.Context) (want signals.Want, cause signals.Why, err error) {
	state := c.record.Change.State
	if !atRest(state) && state != events.StateQueued {
		return signals.WantSandbox, cause, nil
	}
	if c.ticket == nil {
		if c.ticket, err = c.Store.Join(ctx, store.AwakeLine, c.address); err != nil {
			return "", cause, err
		}
	}
	quota := c.Catalog.Quota(c.address.Tenant)
	if quota.Awake == 0 {
		return signals.WantSandbox, cause, nil
	}
	ahead, err := c.ticket.Ahead(ctx)
	if c.place = len(ahead) - quota.Awake; err != nil || c.place < 0 {
		return signals.WantSandbox, cause, err
	}

	cause = signals.Why{Reason: signals.ReasonQuota, Message: fmt.Sprintf("the tenant may have %d awake at once", quota.Awake)}
	switch {
	case state != events.StateQueued:
	case time.Since(c.record.ChangedAt) >= quota.Wait:
		cause.Message += fmt.Sprintf(", and none made room within %s", events.Duration(quota.Wait))
		return signals.WantFailure, cause, nil
	case c.place < evictors:
		err = c.makeRoom(ctx, ahead)
	}
	return signals.WantSlot, cause, err
}

// makeRoom asks the longest-idle session to suspend, leaving to those ahead in the queue the
// slots that are about to be free and the sessions that they will pick.
func (c *candidacy) makeRoom(ctx context.Context, ahead []string) error {
	type holder struct {
		address  events.Address
		fence    uint64
		activeAt time.Time
	}
	var idle []holder
	pick := c.place
	for _, name := range ahead {
		address := events.Address{Tenant: c.address.Tenant, Session: name}
		record, err := c.Store.Record(ctx, address)
		if err != nil {
			return err
		}
		switch state := record.Change.State; {
		case atRest(state):
			// It is about to take up or return its slot, unless its workflow is gone.
			c.rouse(ctx, address)
			pick--
		case (state == events.StateSuspending || state == events.StateClosing) && time.Since(record.ChangedAt) < stuckAfter:
			pick--
		case state == events.StateIdle && !record.Ephemeral:
			idle = append(idle, holder{address, record.Fence, record.ActiveAt})
		}
	}
	if pick < 0 || pick >= len(idle) {
		return nil
	}
	slices.SortFunc(idle, func(a, b holder) int { return a.activeAt.Compare(b.activeAt) })
	for _, victim := range idle[pick:] {
		evict := signals.Nudge{Address: victim.address, Fence: victim.fence, Evict: true, IdleSince: victim.activeAt}
		if _, err := c.ask(ctx, evict); !errors.Is(err, nats.ErrNoResponders) {
			break
		}
		c.rouse(ctx, victim.address)
		if time.Since(c.record.ChangedAt) < stuckAfter {
			break
		}
	}
	return nil
}

func (c *candidacy) rouse(ctx context.Context, address events.Address) {
	if !c.roused[address.Session] {
		ctx, cancel := context.WithTimeout(ctx, nudgeWait)
		defer cancel()
		c.roused[address.Session] = c.Rouse(ctx, address) == nil
	}
}

// pause waits before the next look at the queue. It reports false if the task is to return instead.
func (c *candidacy) pause(ctx context.Context, began time.Time) (again bool) {
	if closeAt := c.record.LifetimeEnd(); time.Since(began) > queueFor || !closeAt.IsZero() && time.Now().After(closeAt) {
		return false
	}
	select {
	case <-time.After(min(queuePoll*time.Duration(c.place+1), pollInterval)):
		return true
	case <-c.Stopping:
	case <-ctx.Done():
	}
	return false
}
