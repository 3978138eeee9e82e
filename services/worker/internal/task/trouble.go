package task

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// One failure cannot say whether it will last. So a denial is tried again before it fails the
// session, and an event is tried again before it is passed over.

// firstDenialPatience is for a session that has nothing to lose yet, where the likely cause is a
// missing role that its user had better hear of.
const firstDenialPatience = 15 * time.Second

// mayPassError is a denial that has not yet lasted.
type mayPassError struct{ error }

func (e mayPassError) Unwrap() error { return e.error }

// messageError is a failure that may be the doing of one stored message.
type messageError struct {
	error
	message string
}

func (e messageError) Unwrap() error { return e.error }

// noteTrouble counts a task's failure, and returns it as the lifecycle is to see it. It reads the
// record again, since the task may have left its own copy half changed.
func (p *Performer) noteTrouble(ctx context.Context, t signals.Task, failure error) error {
	stuck, isStuck := errors.AsType[messageError](failure)
	// These two have deadlines of their own.
	denied := errors.Is(failure, sandbox.ErrDenied) && t.Kind != signals.Delete && t.Kind != signals.Release
	if !isStuck && !denied {
		return failure
	}
	h, err := p.hold(ctx, t)
	if err != nil {
		return mayPassError{failure}
	}
	if isStuck {
		h.record.Trouble.NoteFailure(stuck.message, clipTo(stuck.Error(), maxOwedMessage))
	} else if h.record.Trouble.NoteDenial(time.Now().UTC()) < h.denialPatience() {
		failure = mayPassError{failure}
	}
	if err := h.save(ctx); err != nil {
		zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot record the task's failure")
	}
	return failure
}

func (h *hold) denialPatience() time.Duration {
	if h.record.Workspace == "" {
		return firstDenialPatience
	}
	return h.profile().StartTimeout
}

func (it *item) name() string { return fmt.Sprintf("%s-%d", it.queue.log.ID, it.sequence) }

// take deals with an event, or leaves it not done if it has to wait. No event holds the queue by
// failing.
func (r *reader) take(ctx context.Context, it *item) (err error) {
	if r.record.Trouble.GivesUpOn(it.name()) {
		return r.passOver(ctx, it)
	}
	defer func() {
		if cause := recover(); cause != nil {
			zerolog.Ctx(ctx).Error().Bytes("stack", debug.Stack()).Msg("an event caused a panic")
			err = fmt.Errorf("panic: %v", cause)
		}
		if err != nil && !store.Passing(err) && !errors.As(err, new(sandboxError)) {
			err = messageError{err, it.name()}
		}
	}()
	return r.process(ctx, it)
}

// passOver answers an event that cannot be processed with as much as is known to be true.
func (r *reader) passOver(ctx context.Context, it *item) error {
	input, err := it.load(ctx)
	if err != nil {
		return err
	}
	if input == nil || r.unfinished(it.key) || r.awaitsStop(it.key) {
		r.finish(it)
		return nil
	}
	t := &turn{item: it, Input: input}
	result := lost("Lullwake could not process the event: " + r.record.Trouble.Cause)
	result.Reason = events.ReasonUnprocessable
	switch t.entry, err = r.Store.Entry(ctx, r.address, it.key); {
	case store.Passing(err):
		return err
	case err != nil:
	case !t.entry.Exists() || t.entry.Rejected() && !t.own() || t.own() && t.entry.Result == nil && t.entry.Journal == "":
		return r.reject(ctx, t, result.Reason, result.Message)
	case t.own() && t.entry.Result == nil:
		return r.conclude(ctx, t, result)
	}
	// The ledger cannot say whether this source and id have run, so it is left as it is.
	return r.answerAside(ctx, t, result)
}

// answerAside answers a message and leaves the ledger's entry for its source and id alone.
func (r *reader) answerAside(ctx context.Context, t *turn, result events.Result) error {
	aside := &record.Entry{Key: t.key, Cause: t.Cause, Log: t.queue.log.ID, Type: t.Event.Type(), SettledAt: time.Now().UTC(), Result: &result}
	if err := r.publishResult(ctx, aside, t); err != nil {
		return err
	}
	r.reportResult(ctx, aside)
	r.finish(t.item)
	return nil
}
