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
)

// deal returns n kinds of fault in random order: first each once, then each by its share.
func deal(random *rand.Rand, n int) (dealt []*faultKind) {
	for deck := slices.Clone(faultKinds); len(dealt) < n; {
		random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		dealt, deck = append(dealt, deck...), nil
		for _, kind := range faultKinds {
			deck = append(deck, slices.Repeat([]*faultKind{kind}, kind.share)...)
		}
	}
	return dealt[:n]
}

// injectFaults spreads the faults evenly over the commands. It begins none after enough has ended.
func (r *run) injectFaults(ctx, enough context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	random := rand.New(rand.NewPCG(r.Seed, 0))
	dealt := deal(random, r.Faults)
	for i := range dealt {
		r.history.locked(func() {
			if ready := slices.IndexFunc(dealt[i:], r.history.rested); ready > 0 {
				dealt[i], dealt[i+ready] = dealt[i+ready], dealt[i]
			}
		})
		kind := dealt[i]
		due := r.history.holds(func() bool {
			return ctx.Err() != nil || r.history.commands >= (i+1)*r.Commands/(r.Faults+1) && r.history.hasRoomFor(kind)
		})
		if !until(enough, due) || ctx.Err() != nil {
			break
		}
		f := &fault{kind: kind, dice: random.IntN(1 << 30), start: time.Now()}
		r.history.locked(func() { r.history.faults = append(r.history.faults, f) })
		group.Go(func() error { return r.inject(ctx, i+1, f) })
	}
	return group.Wait()
}

func (h *history) rested(kind *faultKind) bool {
	return !slices.ContainsFunc(h.faults, func(f *fault) bool { return f.kind == kind && time.Since(f.start) < kind.rest })
}

func (h *history) hasRoomFor(kind *faultKind) bool {
	return h.rested(kind) && !slices.ContainsFunc(h.faults, func(f *fault) bool {
		switch young := time.Since(f.start) < overlap; {
		case time.Since(f.start) < spacing:
			return true
		case f.end.IsZero():
			return !young || kind.part != "" && kind.part == f.kind.part
		case young || f.recovered:
			return false
		}
		_, _, f.recovered = h.recovery(f, time.Now())
		return !f.recovered
	})
}

// inject works on a copy of the fault, which goes into the history once it has ended.
func (r *run) inject(ctx context.Context, number int, planned *fault) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, errors.New("it did not end"))
	defer cancel()
	f := fault{kind: planned.kind, dice: planned.dice}
	aimed := time.Now().Add(aimFor)
	until(ctx, func() bool {
		if err = r.workspaces.read(); err != nil {
			return true
		}
		f.victim, f.pod, f.start, err = nil, "", time.Now(), errMissed
		candidates := r.history.running()
		if f.kind.victims != nil {
			candidates = f.kind.victims(r.history)
		}
		if len(candidates) > 0 {
			f.victim = candidates[f.dice%len(candidates)]
			f.pod = f.victim.pod
		}
		if f.victim != nil || f.kind.part != "" && f.start.After(aimed) {
			err = f.kind.inject(ctx, r, &f)
		}
		return !errors.Is(err, errMissed)
	})
	if err != nil {
		return fmt.Errorf("fault %d, %s: %w", number, &f, err)
	}
	if f.end = time.Now(); f.kind.part == "" {
		f.target = strings.TrimSpace(f.victim.event.session.name + " " + f.target)
	}
	log.Printf("fault %d of %d, %.1f s: %s", number, r.Faults, f.end.Sub(f.start).Seconds(), &f)
	r.history.locked(func() { *planned = f })
	return nil
}
