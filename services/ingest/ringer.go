package ingest

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel/trace"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/retry"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/telemetry"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// burstGap is the least time between two doorbells of a session. A sleeper's first rings at once.
	burstGap = 100 * time.Millisecond
	// maxTrust is the longest that one look at a busy session serves for its later events. It is less
	// than a session must be idle to be evicted.
	maxTrust = 500 * time.Millisecond
	// maxRinging bounds the calls to Temporal in flight.
	maxRinging  = 64
	ringTimeout = 5 * time.Second
	maxRetryGap = 2 * time.Second
)

type ringFunc func(context.Context, events.Address, signals.Doorbell) error

// patienceFunc says how long a session's doorbell may be held back, and how far its input has been taken.
type patienceFunc func(context.Context, events.Address) (time.Duration, record.Cursor)

// ringer merges each session's events into doorbells, and acknowledges them once Temporal has
// accepted one or the session has taken them. It never gives up on an event, and no session waits for another.
type ringer struct {
	ctx      context.Context
	cancel   context.CancelFunc
	log      *store.Log
	ring     ringFunc
	patience patienceFunc
	// acknowledge takes a delivery's receipt. With false it gives the message back.
	acknowledge func(receipt string, done bool)
	// floor is an acknowledgement floor that the consumer has had.
	floor atomic.Uint64

	ringing chan struct{}
	running sync.WaitGroup
	mu      sync.Mutex
	bursts  map[events.Address]*burst
	lanes   map[string]*lane
}

// lane admits a tenant's doorbells to the wait for a call, so that however many sessions it has
// to ring, another tenant finds few ahead of it.
type lane struct {
	admitted chan struct{}
	bursts   int
}

// burst is the events of one session that no accepted doorbell has covered.
type burst struct {
	// deliveries is by sequence, so a redelivery takes no more room.
	deliveries  map[uint64]delivery
	traceParent string
	lane        *lane
	// news says that one has come since the last look.
	news bool

	// Only the session's goroutine uses the rest. patience is what the last look found. That look
	// was at lookedAt, and the first since the last doorbell at busySince.
	patience            time.Duration
	lookedAt, busySince time.Time
}

// delivery is what is kept of an event until it is acknowledged.
type delivery struct {
	receipt                 string
	storedAt, cameAt        time.Time
	traceParent, traceState string
	// stops marks a suspend or close, after which a doorbell would only disturb the session's rest.
	stops bool
}

// report adds the event's way from the stream to Temporal to its producer's trace.
func (d delivery) report(ctx context.Context, address events.Address) {
	if d.traceParent != "" {
		telemetry.Span{
			Name: "ingest", Kind: trace.SpanKindConsumer, Address: address, Began: d.storedAt,
			TraceParent: d.traceParent, TraceState: d.traceState,
		}.Report(ctx)
	}
}

func newRinger(ctx context.Context, log *store.Log, ring ringFunc, patience patienceFunc, acknowledge func(string, bool)) *ringer {
	ctx, cancel := context.WithCancel(ctx)
	return &ringer{
		ctx: ctx, cancel: cancel, log: log, ring: ring, patience: patience, acknowledge: acknowledge,
		ringing: make(chan struct{}, maxRinging), bursts: map[events.Address]*burst{}, lanes: map[string]*lane{},
	}
}

func (r *ringer) add(address events.Address, sequence uint64, d delivery) {
	r.mu.Lock()
	defer r.mu.Unlock()
	b := r.bursts[address]
	if b == nil {
		b = &burst{deliveries: map[uint64]delivery{}, lane: r.lanes[address.Tenant]}
		if b.lane == nil {
			b.lane = &lane{admitted: make(chan struct{}, maxRinging)}
		}
		b.lane.bursts++
		r.bursts[address], r.lanes[address.Tenant] = b, b.lane
		if r.ctx.Err() == nil {
			r.running.Go(func() { r.serve(address, b) })
		}
	}
	if len(b.deliveries) == 0 {
		b.traceParent = d.traceParent
	}
	d.cameAt = cmp.Or(b.deliveries[sequence].cameAt, time.Now())
	b.deliveries[sequence], b.news = d, true
}

// serve rings for one session until it has been quiet for a while.
func (r *ringer) serve(address events.Address, b *burst) {
	gaps := retry.Doubling(2*burstGap, maxRetryGap)
	for gap := burstGap; ; {
		sequences, traceParent := r.pending(address, b)
		if len(sequences) == 0 {
			return
		}
		if !r.mayWait(address, b, sequences) {
			err := r.ringOnce(address, b.lane, signals.Doorbell{
				Control: r.log.Control, First: slices.Min(sequences), Floor: r.floor.Load(), TraceParent: traceParent,
			})
			if err == nil {
				r.settle(address, b, sequences)
				gaps.Reset()
				gap, b.busySince = burstGap, time.Time{}
			} else {
				if gap == burstGap && r.ctx.Err() == nil {
					zerolog.Ctx(r.ctx).Warn().Ctx(telemetry.Within(r.ctx, traceParent, "")).Err(err).
						Str("tenant", address.Tenant).Str("session", address.Session).Msg("cannot signal the session's workflow; retrying")
				}
				gap = gaps.NextBackOff()
			}
		}
		if !await.Sleep(r.ctx, gap) {
			return
		}
	}
}

// mayWait looks at the session again only for a new event. One that came while it was awake is
// found by the read that follows every change of state.
func (r *ringer) mayWait(address events.Address, b *burst, sequences []uint64) bool {
	r.mu.Lock()
	look, stops := b.news && (!b.trusted() || b.overdue()), false
	for _, d := range b.deliveries {
		stops = stops || d.stops
	}
	b.news = b.news && !look
	r.mu.Unlock()
	if r.log.Control || stops {
		return false
	}
	if look {
		b.lookedAt = time.Now()
		b.busySince = cmp.Or(b.busySince, b.lookedAt)
		var taken record.Cursor
		if b.patience, taken = r.patience(r.ctx, address); taken.Log == r.log.ID {
			// So a session that keeps up costs Temporal nothing until it pauses. The last event is
			// always rung for, in case the workflow is gone.
			last := slices.Max(sequences)
			r.settle(address, b, slices.DeleteFunc(slices.Clone(sequences), func(s uint64) bool { return s > taken.Sequence || s == last }))
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return !b.overdue()
}

// trusted reports whether the last look still serves. The longer a session has been busy, the less
// often it is looked at.
func (b *burst) trusted() bool {
	return !b.busySince.IsZero() && time.Since(b.lookedAt) < min(b.lookedAt.Sub(b.busySince)/2, maxTrust)
}

// overdue reports whether an event has used up the session's patience.
func (b *burst) overdue() bool {
	for _, d := range b.deliveries {
		if time.Since(d.cameAt) >= b.patience {
			return true
		}
	}
	return false
}

// pending lists the burst's sequences, and forgets the session if there are none.
func (r *ringer) pending(address events.Address, b *burst) (sequences []uint64, traceParent string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(b.deliveries) == 0 {
		delete(r.bursts, address)
		if b.lane.bursts--; b.lane.bursts == 0 {
			delete(r.lanes, address.Tenant)
		}
	}
	return slices.Collect(maps.Keys(b.deliveries)), b.traceParent
}

func (r *ringer) ringOnce(address events.Address, own *lane, bell signals.Doorbell) error {
	for _, slots := range []chan struct{}{own.admitted, r.ringing} {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-r.ctx.Done():
			return r.ctx.Err()
		}
	}
	ctx, cancel := context.WithTimeout(r.ctx, ringTimeout)
	defer cancel()
	return r.ring(ctx, address, bell)
}

func (r *ringer) settle(address events.Address, b *burst, sequences []uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, sequence := range sequences {
		if d, held := b.deliveries[sequence]; held {
			r.acknowledge(d.receipt, true)
			d.report(r.ctx, address)
			delete(b.deliveries, sequence)
		}
	}
}

// stop gives back what has not been rung for, so that another replica need not wait for it.
func (r *ringer) stop() {
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.running.Wait()

	r.mu.Lock()
	defer r.mu.Unlock()
	for _, b := range r.bursts {
		for _, d := range b.deliveries {
			r.acknowledge(d.receipt, false)
		}
	}
}
