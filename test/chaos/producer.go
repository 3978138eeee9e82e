package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// producer sends one session's events, as any NATS client could.
type producer struct {
	*run
	session *session
	random  *rand.Rand
	life    int
}

type object = map[string]any

func newProducer(r *run, s *session, index uint64) *producer {
	return &producer{run: r, session: s, random: rand.New(rand.NewPCG(r.Seed, index+1))}
}

// produce takes turns with the other sessions until enough ends. It reports false if the
// session is stuck.
func (p *producer) produce(ctx, enough context.Context, turns chan struct{}) bool {
	answered := true
	for answered && enough.Err() == nil {
		turns <- struct{}{}
		for more := true; more && answered && enough.Err() == nil; {
			answered = p.burst(ctx)
			// Another burst in the same turn races the doze, or the suspend that ends it.
			quiet := idleTimeout + p.between(-300*time.Millisecond, 700*time.Millisecond)
			if p.percent(30) {
				quiet += dozeFor
			}
			more = p.percent(30) && pause(enough, quiet)
		}
		<-turns
	}
	return answered
}

// burst sends a few dozen events without waiting for their answers, and reports whether all came.
func (p *producer) burst(ctx context.Context) bool {
	if p.session.branches {
		return p.branch(ctx)
	}
	if p.session.stows && p.percent(30) {
		// That of a sleeper is a copy, and outlives the one that it sleeps as.
		p.send(ctx, event{kind: kindSnapshot}, "snapshot.create", object{"ttl": "20s"})
	}
	if p.probe(ctx); p.percent(40) {
		p.converse(ctx)
	}
	for range 15 + p.random.IntN(30) {
		p.sendOne(ctx)
		pause(ctx, p.between(0, 40*time.Millisecond))
	}
	switch roll := p.random.IntN(100); {
	case roll < 8, p.session.stows && roll >= 60:
		p.send(ctx, event{kind: kindSuspend}, "session.suspend", nil)
	case roll < 16:
		p.reopen(ctx, false)
	case roll < 20:
		p.awaitStart(ctx, p.exec(ctx, 2*time.Second))
		for range 3 {
			p.exec(ctx, 0)
		}
		p.reopen(ctx, true)
	case roll < 40:
		// The probe is right behind the doze, or finds it settled.
		p.send(ctx, event{kind: kindDoze}, "session.suspend", object{"depth": "doze"})
		if p.percent(50) && p.awaitAnswers(ctx) {
			pause(ctx, p.between(0, time.Second))
		}
		p.probe(ctx)
	case roll < 60:
		p.freezeAtWork(ctx)
	}
	return p.awaitAnswers(ctx)
}

func (p *producer) sendOne(ctx context.Context) {
	switch roll := p.random.IntN(100); {
	case roll < 66:
		p.exec(ctx, 0)
	case roll < 78:
		p.exec(ctx, p.between(200*time.Millisecond, 800*time.Millisecond))
	case roll < 81:
		p.send(ctx, event{kind: kindBackground}, "exec", object{"command": p.script(p.between(time.Second, 3*time.Second)), "background": true})
	case roll < 89:
		p.send(ctx, event{kind: kindTurn}, "prompt", p.nextID())
	case roll < 91:
		p.send(ctx, event{kind: kindExec, wants: outcomeFailed}, "exec", object{"command": p.script(0) + "; exit 3"})
	case roll < 93:
		p.cancel(ctx, p.exec(ctx, 2*time.Second))
	case roll < 99:
		p.duplicate(ctx)
	default:
		p.post(ctx, event{kind: kindGarbage, wants: outcomeDead, body: []byte(p.nextID())})
	}
}

func (p *producer) exec(ctx context.Context, takes time.Duration) *event {
	return p.send(ctx, event{kind: kindExec}, "exec", object{"command": p.script(takes)})
}

func (p *producer) script(takes time.Duration) string {
	work := ""
	if takes > 0 {
		work = fmt.Sprintf("sleep %.2f; ", takes.Seconds())
	}
	return commandScript(p.file(), p.nextID(), work)
}

// file is where the session's commands write their lines.
func (p *producer) file() string {
	if p.session.branches {
		return "../" + p.namespace.name
	}
	return p.namespace.name
}

func (p *producer) probe(ctx context.Context) *event {
	file, id := p.file(), p.nextID()
	return p.send(ctx, event{kind: kindProbe}, "exec", object{"command": commandScript(file, id, probeWork(file, id))})
}

// freezeAtWork forces a doze on running commands, and wakes the session before or after that ends in
// a suspend. No probe is under way meanwhile, so none can meet a process that is rightly frozen.
func (p *producer) freezeAtWork(ctx context.Context) {
	p.send(ctx, event{kind: kindBackground}, "exec", object{"command": p.script(2 * time.Second), "background": true})
	p.awaitStart(ctx, p.exec(ctx, time.Second))
	p.history.locked(func() {
		for _, e := range p.session.events {
			e.frozen = e.isCommand() && len(e.answers) == 0 || e.frozen
		}
	})
	doze := p.send(ctx, event{kind: kindDoze}, "session.suspend", object{"depth": "doze", "force": true})
	p.patiently(ctx, p.history.holds(func() bool { return !doze.waiting() }))
	pause(ctx, p.between(0, dozeFor+time.Second))
	p.probe(ctx)
}

// cancel stops a command in the queue, or once it runs.
func (p *producer) cancel(ctx context.Context, target *event) {
	if p.percent(50) {
		p.awaitStart(ctx, target)
	}
	p.history.locked(func() { target.interrupted = len(target.answers) == 0 })
	p.send(ctx, event{kind: kindCancel}, "cancel", object{"id": target.id})
}

// duplicate sends one of the last hundred events again: it may be queued, running, answered, or
// from before a close.
func (p *producer) duplicate(ctx context.Context) {
	events := p.session.events
	place := len(events) - 1 - min(p.random.IntN(100), p.random.IntN(100))
	if place >= 0 {
		p.repeat(ctx, events[place])
	}
}

func (p *producer) repeat(ctx context.Context, e *event) {
	fit := false
	p.history.locked(func() {
		// After a rejection, the same id is a new attempt.
		if fit = e.kind != kindGarbage && !e.interrupted && !e.had(outcomeRejected); fit {
			if e.copies++; len(e.answers) > 0 {
				e.askedAt = time.Now()
			}
		}
	})
	if fit {
		p.publish(ctx, e)
	}
}

// reopen closes the session behind the work that is queued, or by force ahead of it.
func (p *producer) reopen(ctx context.Context, force bool) {
	p.history.locked(func() {
		for _, e := range p.session.events {
			e.interrupted = e.interrupted || force && len(e.answers) == 0
		}
	})
	p.send(ctx, event{kind: kindClose}, "session.close", object{"force": force})
	p.life++
	p.send(ctx, event{kind: kindOpen}, "session.open", nil)
}

func (p *producer) closeForGood(ctx context.Context) {
	if len(p.session.events) > 0 {
		p.send(ctx, event{kind: kindClose}, "session.close", nil)
		p.awaitAnswers(ctx)
	}
}

func (p *producer) awaitStart(ctx context.Context, e *event) {
	p.patiently(ctx, p.history.holds(func() bool { return len(e.starts)+len(e.answers) > 0 }))
}

// awaitAnswers gives each event the whole patience, so that a slow session is not taken for a stuck one.
func (p *producer) awaitAnswers(ctx context.Context) bool {
	return !slices.ContainsFunc(p.session.events, func(e *event) bool {
		return !p.patiently(ctx, p.history.holds(func() bool { return !e.waiting() }))
	})
}

func (p *producer) nextID() string {
	return fmt.Sprintf("%s-%04d", p.session.name, len(p.session.events))
}

func (p *producer) send(ctx context.Context, e event, eventType string, data any) *event {
	envelope := object{"specversion": "1.0", "source": "chaos", "id": p.nextID(), "type": "dev.lullwake." + eventType}
	if p.session.stows {
		envelope["profile"] = "stowing"
	}
	if data != nil {
		envelope["datacontenttype"], envelope["data"] = "application/json", data
	}
	e.body, _ = json.Marshal(envelope) // Strings and booleans always encode.
	if e.wants == "" {
		e.wants = outcomeOK
	}
	return p.post(ctx, e)
}

// post records an event before the stream has it, since its answer may beat the acknowledgement.
func (p *producer) post(ctx context.Context, e event) *event {
	e.id, e.session, e.place, e.life, e.sentAt = p.nextID(), p.session, len(p.session.events), p.life, time.Now()
	p.history.locked(func() { p.session.events, p.history.events[e.id] = append(p.session.events, &e), &e })
	sequence := p.publish(ctx, &e)
	p.history.locked(func() {
		if e.sequence = sequence; sequence > 0 && e.isCommand() {
			p.history.commands++
		}
	})
	return &e
}

// publish repeats itself until the stream acknowledges, and so makes duplicates of its own.
func (p *producer) publish(ctx context.Context, e *event) (sequence uint64) {
	ctx, cancel := context.WithTimeout(ctx, p.Patience)
	defer cancel()
	_ = retry(ctx, func(ctx context.Context) error { // The checker reports a sequence of zero.
		ack, err := p.js.Publish(ctx, "lullwake.in."+tenant+"."+p.session.name, e.body)
		if err == nil {
			sequence = ack.Sequence
		}
		return err
	})
	return sequence
}

func (p *producer) percent(chance int) bool { return p.random.IntN(100) < chance }

func (p *producer) between(least, most time.Duration) time.Duration {
	return least + time.Duration(p.random.Int64N(int64(most-least)))
}
