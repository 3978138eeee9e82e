package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"slices"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/runner/internal/harness"
	"github.com/lullwake/lullwake/services/runner/internal/sink"
)

// policyHeader gives the policy to a harness that started before it was known.
const policyHeader = "Lullwake-Policy"

// turn is what the sink needs to know of a running turn. Its fields are guarded by the runner's lock.
type turn struct {
	key, id, source string
	// done is set once an HTTP harness has the turn, and takes the data of its turn.done.
	done chan []byte
	// recorded is closed when the turn's outcome is in the journal.
	recorded chan struct{}
}

// admitTurn says why a turn cannot be taken, or returns it. The lock must be held.
func (a *attachment) admitTurn(w wire.Work) (*turn, error) {
	e, err := events.Decode(nil, w.Turn.Event)
	switch h := a.setup.Harness; {
	case err != nil:
		return nil, wire.Failf("invalid_work", "the turn is not a CloudEvent: %v", err)
	case h == nil:
		return nil, wire.Failf(events.ReasonNoHarness, "the session's profile has no harness")
	case h.Kind == wire.HarnessHTTP && a.harnessFault != nil:
		return nil, wire.Failf(events.ReasonNoHarness, "%v", a.harnessFault)
	}
	return &turn{key: w.Key, id: e.ID(), source: e.Source(), recorded: make(chan struct{})}, nil
}

// turnCommand is the command that takes a turn, or nil if an HTTP harness does.
func (a *attachment) turnCommand(t *wire.Turn) *wire.Exec {
	h := a.setup.Harness
	if h.Kind != wire.HarnessCommand {
		return nil
	}
	return &wire.Exec{
		Argv: h.Argv, Dir: h.Dir,
		Env:     overlay(a.setup.Env, t.Env, map[string]string{policyVariable: policyJSON(a.setup)}),
		Stdin:   append(slices.Clip(t.Event), '\n'), // A shell's read wants a whole line.
		Timeout: t.Timeout, MaxOutput: t.MaxOutput,
	}
}

func (a *attachment) runTurn(ctx context.Context, w wire.Work) wire.Outcome {
	ctx, cancel := a.withTimeout(ctx, w.Turn.Timeout)
	defer cancel()
	a.mu.Lock()
	t, d, h := a.turns[w.Key], a.daemons[fromHarness], a.setup.Harness
	a.mu.Unlock()
	delivery := harness.Turn{
		Daemon: d, Clock: a.Clock(), Path: h.Path, ReadyTimeout: h.ReadyTimeout, Event: w.Turn.Event,
		Interrupted: func() wire.Outcome { return interrupted(ctx) },
		Sending: func() <-chan []byte {
			a.mu.Lock()
			defer a.mu.Unlock()
			t.done = make(chan []byte, 1)
			return t.done
		},
	}
	if len(h.Argv) == 0 {
		delivery.Header = http.Header{policyHeader: {policyJSON(a.setup)}}
	}
	// The id and source have been through the codec already.
	if e, err := events.New("/lullwake", rand.Text(), &events.Cancel{ID: t.id, Source: t.source}); err == nil {
		delivery.Cancel, _ = events.Encode(e)
	}
	o := delivery.Take(ctx)
	if o.Outcome == wire.Lost && a.ctx.Err() != nil {
		// The harness may be seen to go before ctx has heard that the runner is stopping.
		return interrupted(a.ctx)
	}
	return o
}

// findTurns returns the running turns that are accepted.
func (r *runner) findTurns(accept func(*turn) bool) (found []turn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.turns {
		if accept(t) {
			found = append(found, *t)
		}
	}
	return found
}

func (r *runner) turnsOf(c events.Cause) []turn {
	return r.findTurns(func(t *turn) bool { return t.id == c.ID && (c.Source == "" || t.source == c.Source) })
}

// Emit implements [sink.Outbox]. An event belongs to the turn that it names, or else to the
// command that sent it, or to the one turn that the harness which sent it has.
func (r *runner) Emit(ctx context.Context, from string, e event.Event, encoded []byte) error {
	var (
		key        string
		candidates []turn
	)
	switch cause := events.CauseOf(e); {
	case cause.ID != "":
		candidates = r.turnsOf(cause)
	case from == fromHarness:
		candidates = r.findTurns(func(t *turn) bool { return t.done != nil })
	case r.journal.Has(from):
		key = from
	}
	if len(candidates) == 1 {
		key = candidates[0].key
	}
	return r.journal.Event(ctx, key, r.secrets.Hide(encoded))
}

// EndTurn implements [sink.Outbox].
func (r *runner) EndTurn(ctx context.Context, e event.Event) error {
	cause := events.CauseOf(e)
	if cause.ID == "" {
		return sink.Refuse(http.StatusBadRequest, "turn.done needs the attribute causationid, with the id of the turn's event")
	}
	if _, err := harness.Reply(e.Data()); err != nil {
		return sink.Refuse(http.StatusRequestEntityTooLarge, "the turn goes on: %v", err)
	}
	found := slices.DeleteFunc(r.turnsOf(cause), func(t turn) bool { return t.done == nil })
	if len(found) == 0 {
		return sink.Refuse(http.StatusConflict, "no HTTP harness is running a turn with the id %q", cause.ID)
	} else if len(found) > 1 {
		return sink.Refuse(http.StatusConflict, "%d running turns have the id %q: give causationsource too", len(found), cause.ID)
	}
	select {
	case found[0].done <- e.Data():
	default: // This is a repeat.
	}
	select {
	case <-found[0].recorded:
	case <-ctx.Done():
	}
	// A runner that is stopping may have given up on the outcome.
	return cmp.Or(r.ctx.Err(), ctx.Err(), r.journal.Sync())
}
