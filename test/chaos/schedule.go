package chaos

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"
)

const (
	// spacing is the least time from the start of one fault to that of the next.
	spacing = time.Second
	// overlap is how long after a fault has begun others may still begin before it has been
	// recovered from. With no such bound, one session could be hit for ever.
	overlap = 6 * time.Second
	// aimFor is how long a fault that needs no victim waits for one.
	aimFor = 3 * time.Second
	// lookAhead is how many of the next faults may go first.
	lookAhead = 12

	reaperSchedule = "lullwake-reaper/lullwake"
	reapRest       = 8 * time.Second
)

// deal returns n faults of some kinds in random order: first each once, then each by its share.
func deal(random *rand.Rand, kinds []*faultKind, n int) (dealt []*faultKind) {
	for deck := slices.Clone(kinds); len(dealt) < n; {
		random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		dealt, deck = append(dealt, deck...), nil
		for _, kind := range kinds {
			deck = append(deck, slices.Repeat([]*faultKind{kind}, kind.share)...)
		}
	}
	return dealt[:n]
}

// injectFaults spreads the faults over the commands. It begins none after enough has ended.
func (r *run) injectFaults(ctx, enough context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	random := rand.New(rand.NewPCG(r.Seed, 0))
	kinds := slices.DeleteFunc(slices.Clone(faultKinds), func(k *faultKind) bool { return len(r.Kinds) > 0 && !slices.Contains(r.Kinds, k.name) })
	dealt := deal(random, kinds, r.Faults)
	for i := range dealt {
		// One that has to wait lets another go first, so that quick faults fill the time of a slow one.
		due := r.history.holds(func() bool {
			if r.history.commands < (i+1)*r.Commands/(r.Faults+1) || slices.ContainsFunc(r.history.faults, (*fault).awaitsVictim) {
				return false
			}
			next := slices.IndexFunc(dealt[i:min(i+lookAhead, len(dealt))], r.history.hasRoomFor)
			if next > 0 {
				kind := dealt[i+next]
				copy(dealt[i+1:], dealt[i:i+next])
				dealt[i] = kind
			}
			return next >= 0
		})
		if !until(enough, func() bool { r.reapIfCalm(ctx); return ctx.Err() != nil || due() }) || ctx.Err() != nil {
			break
		}
		f := &fault{kind: dealt[i], dice: random.IntN(1 << 30)}
		r.history.locked(func() { r.history.faults = append(r.history.faults, f) })
		group.Go(func() error { return r.inject(ctx, enough, i+1, f) })
	}
	return group.Wait()
}

func (f *fault) awaitsVictim() bool { return f.start.IsZero() }

func (h *history) hasRoomFor(kind *faultKind) bool {
	return !slices.ContainsFunc(h.faults, func(f *fault) bool {
		switch age := time.Since(f.start); {
		case f.awaitsVictim():
			return false
		case age < spacing, f.kind == kind && age < kind.rest, f.end.IsZero() && kind.part != "" && kind.part == f.kind.part:
			return true
		case age < overlap && kind.company == anyCompany && f.kind.company != alone:
			return false
		}
		return !h.isOver(f)
	})
}

// isOver reports whether a fault has ended and been recovered from.
func (h *history) isOver(f *fault) bool {
	if !f.recovered && !f.end.IsZero() {
		_, _, f.recovered = h.recoveryFrom(f, f.end, time.Now())
	}
	return f.recovered
}

// reapIfCalm has the reaper make a pass ahead of its schedule, so that the collector meets many
// snapshots and faults. It does not while that could shorten a recovery.
func (r *run) reapIfCalm(ctx context.Context) {
	troubled := r.history.holds(func() bool {
		return slices.ContainsFunc(r.history.faults, func(f *fault) bool { return !r.history.isOver(f) })
	})
	if time.Since(r.reapedAt) < reapRest || troubled() {
		return
	}
	r.reapedAt = time.Now()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_ = r.workflows.ScheduleClient().GetHandle(ctx, reaperSchedule).Trigger(ctx, client.ScheduleTriggerOptions{}) // The next try is soon.
}

// inject works on a copy of the fault, which goes into the history once it has ended. One that
// fails is taken out, as is one that still has no victim when enough ends.
func (r *run) inject(ctx, enough context.Context, number int, planned *fault) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, errors.New("it did not end"))
	defer cancel()
	f := fault{kind: planned.kind, dice: planned.dice}
	aimed := time.Now().Add(aimFor)
	until(ctx, func() bool {
		if err = r.workspaces.read(); err != nil {
			return true
		}
		f.victim, f.pod, err = nil, "", errMissed
		if enough.Err() != nil {
			return true
		}
		if f.kind.part == "nats" && !r.natsIsSound(ctx) {
			return false
		}
		candidates := r.history.running()
		if f.kind.victims != nil {
			candidates = f.kind.victims(r.history)
		}
		if len(candidates) > 0 {
			f.victim = candidates[f.dice%len(candidates)]
			f.pod = f.victim.pod
		}
		if f.start = time.Now(); f.victim == nil && (f.kind.part == "" || f.start.Before(aimed)) || !r.history.begin(planned) {
			return false
		}
		if err = f.kind.inject(ctx, r, &f); errors.Is(err, errMissed) {
			r.history.locked(func() { planned.start = time.Time{} })
		}
		return !errors.Is(err, errMissed)
	})
	if err != nil {
		r.history.locked(func() {
			r.history.faults = slices.DeleteFunc(r.history.faults, func(other *fault) bool { return other == planned })
		})
		if errors.Is(err, errMissed) && enough.Err() != nil {
			return nil
		}
		return fmt.Errorf("fault %d, %s: %w", number, &f, err)
	}
	if f.end = time.Now(); f.kind.part == "" {
		f.target = strings.TrimSpace(f.victim.event.session.name + " " + f.target)
	}
	log.Printf("fault %d of %d, %.1f s: %s", number, r.Faults, f.end.Sub(f.start).Seconds(), &f)
	r.history.locked(func() { *planned = f })
	return nil
}

// begin reports whether there is still room for a fault, now that it has found its victim.
func (h *history) begin(f *fault) (begun bool) {
	h.locked(func() {
		if begun = h.hasRoomFor(f.kind); begun {
			f.start = time.Now()
		}
	})
	return begun
}

// natsIsSound reports whether NATS can spare a node. One that was cut off takes a while to catch up.
func (r *run) natsIsSound(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return r.nats.Sound(ctx) == nil
}
