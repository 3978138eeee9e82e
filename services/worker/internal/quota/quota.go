// Package quota holds a tenant to its numbers of open and of awake sessions, and makes room for one
// that is queued, or whose node is full.
package quota

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// queueFor is how long Queue waits before it reports back, so that the workflow can close.
	queueFor = 15 * time.Second
	// queuePoll, times a session's place in the queue, is how often it looks for a slot.
	queuePoll = 200 * time.Millisecond
	// maxPoll is the longest between two looks, and bounds a call to Temporal too.
	maxPoll = 2 * time.Second
	// evictors is how many at the front of a queue make room, since each reads the holders' records.
	evictors = 8
	// stuckAfter is how long a queue counts on a holder that ought to be making room.
	stuckAfter = 30 * time.Second
)

// Admit takes a slot of the quota of open sessions, which nobody queues for.
func Admit(ctx context.Context, h *hold.Hold) (admitted bool, limit int, err error) {
	limit = h.Catalog.Quota(h.Address.Tenant).Open
	ticket, err := h.Store.Join(ctx, store.OpenLine, h.Address)
	if err != nil || limit == 0 {
		return true, limit, err
	}
	ahead, err := ticket.Ahead(ctx)
	if err != nil || len(ahead) < limit {
		return true, limit, err
	}
	return false, limit, h.CarryOut(ctx, record.ReturnTicket{Open: true})
}

// Config is how a queued session reaches the others.
type Config struct {
	// Nudge asks a session's Serve task. It fails with [nats.ErrNoResponders] if there is none.
	Nudge func(context.Context, signals.Nudge) (signals.Nudged, error)
	// Rouse has a session's workflow look at its record, and starts it if need be.
	Rouse func(context.Context, events.Address) error
	// Evict has a session suspend if it dozes.
	Evict func(context.Context, events.Address, signals.Why) error
	// Stopping is closed when the worker is to stop.
	Stopping <-chan struct{}
}

// Candidacy is one task's wait for a slot of the quota of awake sessions.
type Candidacy struct {
	config Config
	hold   *hold.Hold
	began  time.Time
	ticket *store.Ticket
	// place counts the queued sessions ahead.
	place int
	// roused are the holders that this task has had look at themselves.
	roused map[string]bool
	// evicted has when it last asked each dozer to suspend.
	evicted map[string]time.Time
}

// NewCandidacy takes no ticket yet.
func NewCandidacy(h *hold.Hold, config Config) *Candidacy {
	return &Candidacy{config: config, hold: h, began: time.Now(), roused: map[string]bool{}, evicted: map[string]time.Time{}}
}

// Seek says what a session that needs a sandbox is to do next.
func (c *Candidacy) Seek(ctx context.Context) (want signals.Want, why signals.Why, err error) {
	h := c.hold
	if !h.NeedsSlot() {
		return signals.WantSandbox, why, nil
	}
	if c.ticket == nil {
		if c.ticket, err = h.Store.Join(ctx, store.AwakeLine, h.Address); err != nil {
			return "", why, err
		}
	}
	quota := h.Catalog.Quota(h.Address.Tenant)
	if quota.Awake == 0 {
		return signals.WantSandbox, why, nil
	}
	ahead, err := c.ticket.Ahead(ctx)
	if c.place = len(ahead) - quota.Awake; err != nil || c.place < 0 {
		return signals.WantSandbox, why, err
	}
	want, why = h.WithoutSlot(time.Now(), quota.Awake, quota.Wait)
	if want == signals.WantSlot && h.Change.State == events.StateQueued && c.place < evictors {
		err = c.makeRoom(ctx, ahead)
	}
	return want, why, err
}

// makeRoom asks the oldest dozer to suspend, or else the longest-idle session. It leaves to those
// ahead in the queue the slots that are about to be free and the sessions that they will pick.
func (c *Candidacy) makeRoom(ctx context.Context, ahead []string) error {
	var evictions []signals.Nudge
	var dozers []dozer
	pick := c.place
	for _, name := range ahead {
		address := events.Address{Tenant: c.hold.Address.Tenant, Session: name}
		record, err := c.hold.Store.Record(ctx, address)
		if err != nil {
			return err
		}
		switch state := record.Change.State; {
		case !state.HoldsSlot():
			// It is about to take up or return its slot, unless its workflow is gone.
			c.rouse(ctx, address)
			pick--
		case (state == events.StateSuspending || state == events.StateClosing) && time.Since(record.ChangedAt) < stuckAfter:
			pick--
		case record.Dozes():
			dozers = append(dozers, dozer{address, record.ChangedAt})
		case state == events.StateIdle && !record.Ephemeral:
			evictions = append(evictions, signals.Nudge{Address: address, Fence: record.Fence, Evict: true, IdleSince: record.ActiveAt})
		}
	}
	if slices.SortFunc(dozers, oldestFirst); pick >= 0 && pick < len(dozers) {
		c.evict(ctx, dozers[pick].address)
		return nil
	}
	if pick -= len(dozers); pick < 0 || pick >= len(evictions) {
		return nil
	}
	slices.SortFunc(evictions, func(a, b signals.Nudge) int { return a.IdleSince.Compare(b.IdleSince) })
	for _, evict := range evictions[pick:] {
		if _, err := c.config.Nudge(ctx, evict); !errors.Is(err, nats.ErrNoResponders) {
			break
		}
		c.rouse(ctx, evict.Address)
		if time.Since(c.hold.ChangedAt) < stuckAfter {
			break
		}
	}
	return nil
}

func (c *Candidacy) evict(ctx context.Context, address events.Address) {
	if time.Since(c.evicted[address.Session]) < time.Second {
		return
	}
	c.evicted[address.Session] = time.Now()
	ctx, cancel := context.WithTimeout(ctx, maxPoll)
	defer cancel()
	why := signals.Why{Reason: signals.ReasonQuota, Message: "it had dozed the longest, and another session was queued"}
	_ = c.config.Evict(ctx, address, why) // it is asked again for as long as it dozes
}

func (c *Candidacy) rouse(ctx context.Context, address events.Address) {
	if !c.roused[address.Session] {
		ctx, cancel := context.WithTimeout(ctx, maxPoll)
		defer cancel()
		c.roused[address.Session] = c.config.Rouse(ctx, address) == nil
	}
}

// Pause waits before the next look at the queue. It reports false if the task is to return instead.
func (c *Candidacy) Pause(ctx context.Context) (again bool) {
	if closeAt := c.hold.LifetimeEnd(); time.Since(c.began) > queueFor || !closeAt.IsZero() && time.Now().After(closeAt) {
		return false
	}
	select {
	case <-time.After(min(queuePoll*time.Duration(c.place+1), maxPoll)):
		return true
	case <-c.config.Stopping:
	case <-ctx.Done():
	}
	return false
}
