// Package task carries out the tasks that a session's lifecycle plans.
//
// Any task may be cut off at any point, and one that was given up on may still be running. So
// each starts by writing its fence into the session's record, stores what it decides before it
// acts on it, and can be repeated.
package task

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/services/worker/internal/egress"
)

// maxMessage bounds an explanation from the cluster or the runner on its way into a history.
const maxMessage = 2000

// Performer performs tasks. It keeps nothing between them.
type Performer struct {
	NATS     *nats.Conn
	Store    *store.Store
	Provider sandbox.Provider
	Catalog  *catalog.Catalog
	Egress   egress.Settings
	// StreamTimeout is how long an attached runner may be silent.
	StreamTimeout time.Duration
	// Settings are the facts that come from the worker rather than from a record.
	Settings signals.Facts
	// Rouse has another session's workflow look at its record, and starts it if need be.
	Rouse func(context.Context, events.Address) error
	// Stopping is closed when the worker is to stop, so that long tasks can return in good order.
	Stopping <-chan struct{}
}

// TimeLimit is the longest that a task of a kind may take.
func TimeLimit(kind signals.TaskKind) time.Duration {
	switch kind {
	case signals.Serve:
		return serveFor + 2*transferTimeout
	case signals.Triage, signals.Queue:
		return 10 * time.Minute
	default:
		return time.Minute
	}
}

// Perform makes one attempt at a task.
func (p *Performer) Perform(ctx context.Context, t signals.Task) (done signals.TaskDone, err error) {
	defer func() {
		if err != nil {
			err = p.noteTrouble(ctx, t, err)
			taskFailures.WithLabelValues(string(t.Kind), string(Classify(err).Fault)).Inc()
		}
	}()
	h, err := p.hold(ctx, t)
	if err != nil {
		return done, err
	}
	if !h.record.Open && t.Kind != signals.Triage && t.Kind != signals.Alarm {
		// The record has been lost, and a blank one names no sandbox.
		return signals.TaskDone{Facts: h.facts()}, nil
	}
	if h.closesTooSoon() {
		// Blank facts have the lifecycle read the record afresh.
		return signals.TaskDone{Facts: p.Settings}, nil
	}
	switch t.Kind {
	case signals.Triage, signals.Queue:
		done, err = triage(ctx, h)
	case signals.Alarm:
		err = doWhatIsDue(ctx, h)
	case signals.Serve:
		done, err = serve(ctx, h)
	default:
		done, err = provision(ctx, h)
	}
	if err != nil {
		return done, err
	}
	done.Facts = h.facts()
	done.Why.Message, done.Sandbox.Message = clip(done.Why.Message), clip(done.Sandbox.Message)
	return done, nil
}

// sandboxError is a failure of the provider or the runner, as opposed to one of our own.
type sandboxError struct{ error }

func (e sandboxError) Unwrap() error { return e.error }

// refused marks a failure as one that trying again will not cure.
func refused(err error) error { return sandboxError{fmt.Errorf("%w: %w", sandbox.ErrRefused, err)} }

// supersededError says that a later task holds the record.
type supersededError struct{ fence uint64 }

func (e supersededError) Error() string {
	return fmt.Sprintf("superseded by the task with fence %d", e.fence)
}

// Classify says what an error from Perform means for the lifecycle.
func Classify(err error) signals.TaskFailed {
	failure := signals.TaskFailed{Fault: signals.FaultOurs, Message: clip(err.Error())}
	if superseded, ok := errors.AsType[supersededError](err); ok {
		failure.Fence = superseded.fence
	}
	if _, ok := errors.AsType[sandboxError](err); ok {
		failure.Fault = signals.FaultUnavailable
		if errors.Is(err, sandbox.ErrRefused) && !errors.As(err, new(mayPassError)) {
			failure.Fault = signals.FaultRefused
		}
	}
	return failure
}

func clip(message string) string { return clipTo(message, maxMessage) }

func clipTo(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return text
}
