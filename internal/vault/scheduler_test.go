package vault

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"
)

var errFault = errors.New("a planted fault")

// An actor is one use of a vault, such as a snapshot being taken.
type actor struct {
	number int
	name   string
	// stalledUntil is a step.
	stalledUntil int
	dead, done   bool
}

type actorKey struct{}

type call struct {
	actor  *actor
	ctx    context.Context
	name   string
	effect func()
	answer chan error
}

// scheduler holds every call to NATS and the bucket, and lets them through one at a time.
type scheduler struct {
	random *rand.Rand
	step   int
	// faults is how many calls in a thousand go wrong.
	faults    int
	storeDown bool
	actors    []*actor
	// late are writes that have failed, and will take effect all the same.
	late  []call
	trace []string

	mu      sync.Mutex
	waiting []call
}

func (s *scheduler) chance(perMille int) bool { return s.random.IntN(1000) < perMille }

func (s *scheduler) gate(ctx context.Context, name string, effect func()) error {
	c := call{ctx.Value(actorKey{}).(*actor), ctx, name, effect, make(chan error)}
	s.mu.Lock()
	s.waiting = append(s.waiting, c)
	s.mu.Unlock()
	return <-c.answer
}

func (s *scheduler) start(name string, act func(context.Context, *actor)) {
	a := &actor{number: len(s.trace), name: name}
	s.actors, s.trace = append(s.actors, a), append(s.trace, "start "+name)
	go func() {
		act(context.WithValue(context.Background(), actorKey{}, a), a)
		s.mu.Lock()
		defer s.mu.Unlock()
		a.done = true
	}()
	s.settle()
}

// pass lets time go by. An actor that a timer wakes has not heard from the scheduler, so the lock orders them.
func (s *scheduler) pass(d time.Duration) {
	s.mu.Lock()
	s.trace = append(s.trace, "time passes")
	s.mu.Unlock()
	time.Sleep(d)
	s.settle()
}

func (s *scheduler) settle() {
	synctest.Wait()
	s.actors = slices.DeleteFunc(s.actors, func(a *actor) bool { return a.done })
	slices.SortStableFunc(s.waiting, func(a, b call) int {
		return cmp.Or(cmp.Compare(a.actor.number, b.actor.number), cmp.Compare(a.name, b.name))
	})
}

// advance answers one call, if any is ready, and returns its name.
func (s *scheduler) advance() string {
	if s.step++; len(s.late) > 0 && s.chance(20) {
		s.landLate()
	}
	if len(s.waiting) == 0 {
		return ""
	}
	i := s.random.IntN(len(s.waiting))
	c := s.waiting[i]
	if c.actor.stalledUntil > s.step {
		return ""
	}
	s.waiting = slices.Delete(s.waiting, i, i+1)
	outcome, err := "", errFault
	writes := strings.Contains(c.name, " put ") || strings.Contains(c.name, " delete ")
	switch {
	case c.actor.dead || c.ctx.Err() != nil || s.storeDown && strings.HasPrefix(c.name, "bucket"):
		outcome = " (refused)"
	case writes && s.chance(2*s.faults):
		outcome, s.late = " (late)", append(s.late, c)
	case s.chance(s.faults):
		outcome = " (crashed)"
		c.effect()
		c.actor.dead = true
	case writes && s.chance(2*s.faults):
		outcome = " (not answered)"
		c.effect()
	default:
		err = nil
		c.effect()
	}
	// Races need one party to stand still between a read and a write, while the others do a lot.
	if s.chance(15) || !strings.HasPrefix(c.name, "nats next") && s.chance(50) {
		c.actor.stalledUntil = s.step + s.random.IntN(600)
	}
	s.trace = append(s.trace, c.actor.name+": "+c.name+outcome)
	c.answer <- err
	s.settle()
	return c.name
}

func (s *scheduler) landLate() {
	for _, c := range s.late {
		c.effect()
		s.trace = append(s.trace, c.actor.name+": "+c.name+" (lands)")
	}
	s.late = nil
}

// drain runs until no call is left.
func (s *scheduler) drain(after func(call string)) {
	for len(s.waiting) > 0 {
		s.step += 1000
		after(s.advance())
	}
	s.landLate()
}

func (s *scheduler) killAll() {
	for _, c := range s.waiting {
		c.actor.dead = true
	}
	s.drain(func(string) {})
}
