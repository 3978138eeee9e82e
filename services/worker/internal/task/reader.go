package task

import (
	"context"
	"slices"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// reader takes a session's events in order. It is the one judge of every valid CloudEvent, so
// none is both refused and run.
type reader struct {
	*hold
	input, control *queue
	// runner is nil in Triage, where the queue stops at the first event that needs one.
	runner *attachment
}

func newReader(ctx context.Context, h *hold) (*reader, error) {
	input, err := h.Store.Log(ctx, false)
	if err != nil {
		return nil, err
	}
	control, err := h.Store.Log(ctx, true)
	if err != nil {
		return nil, err
	}
	skipTo := h.task.SkipTo
	if h.record.Input.Log != input.ID {
		// The stream is new to this session, and no sequence from before means anything.
		skipTo, h.record.Refusal, h.record.Inherited = 0, nil, 0
	}
	r := &reader{
		hold:    h,
		input:   newQueue(input, h.address, &h.record.Input),
		control: newQueue(control, h.address, &h.record.Control),
	}
	if err := r.scout(ctx, skipTo); err != nil {
		return nil, err
	}
	if err := h.claim(ctx, r.input.scouted); err != nil {
		return nil, err
	}
	return r, r.payOwed(ctx)
}

// scout reads both logs to their ends. Control goes first, so that whatever a control event
// was sent after is known by the time it is acted on.
func (r *reader) scout(ctx context.Context, skipTo uint64) error {
	if err := r.control.scout(ctx, 0, 0); err != nil {
		return err
	}
	return r.input.scout(ctx, skipTo, 0)
}

// advance deals with events until the queue is empty or has to wait.
func (r *reader) advance(ctx context.Context) error {
	// An alarm that is due has gone off before a cancel can be told that it stopped it.
	pending := len(r.record.Alarms)
	if err := r.sendAlarms(ctx); err != nil {
		return err
	}
	if len(r.record.Alarms) < pending {
		// Until its event is read, the session would seem to have nothing to stay for.
		if err := r.input.scout(ctx, 0, 0); err != nil {
			return err
		}
	}
	for {
		head := r.input.head()
		if head != nil && !r.held() {
			if err := r.take(ctx, head); err != nil {
				return err
			}
			if head.done {
				if err := r.checkpointIfCrowded(ctx); err != nil {
					return err
				}
				continue
			}
		}
		urgent := r.nextUrgent()
		if urgent == nil {
			return r.checkpointIfCrowded(ctx)
		}
		if err := r.takeEarly(ctx, urgent); err != nil {
			return err
		}
	}
}

// takeEarly takes an urgent event, unless it has to wait its turn after all.
func (r *reader) takeEarly(ctx context.Context, it *item) error {
	input, err := it.load(ctx)
	if err != nil {
		return err
	}
	if input != nil && it.queue == r.input {
		// An alarm must not be set on a life that a close ahead of it is about to end.
		if isAlarm(input) && (r.closing() || r.input.closesBefore(it)) || isForeign(input) && r.isWork(input) {
			return nil
		}
		// What waits ahead of it may give the session longer.
		if profile, _ := r.profileFor(input); isAlarm(input) && it != r.input.head() && r.judgeTimers(&turn{item: it, Input: input}, profile) != nil {
			return nil
		}
	}
	return r.take(ctx, it)
}

// held reports whether the next event has to wait its turn.
func (r *reader) held() bool {
	return len(r.record.Stops) > 0 || r.record.Change.State == events.StateClosing || r.runner != nil && r.runner.full()
}

// overtaken reports whether something further back has to go before work is handed over.
func (r *reader) overtaken() bool {
	return r.control.head() != nil || slices.ContainsFunc(r.input.urgent, func(it *item) bool { return !it.done })
}

// nextUrgent returns an event that may have to go out of turn, or nil.
func (r *reader) nextUrgent() *item {
	for len(r.input.urgent) > 0 {
		it := r.input.urgent[0]
		r.input.urgent = r.input.urgent[1:]
		if !it.done {
			return it
		}
	}
	return r.control.head()
}

// stopWanted says which stop, if any, the session is waiting for.
func (r *reader) stopWanted() (signals.Want, signals.Why) {
	requested := signals.Why{Reason: signals.ReasonRequested}
	switch {
	case r.closing():
		return signals.WantClose, requested
	case len(r.record.Stops) > 0:
		return signals.WantSuspend, requested
	}
	return "", signals.Why{}
}

// finish marks an event as dealt with. The record can be saved later: reading the event again
// only repeats its answer.
func (r *reader) finish(it *item) {
	it.finish()
	r.unsaved = true
}

func (r *reader) checkpointIfCrowded(ctx context.Context) error {
	if r.input.crowded() || r.control.crowded() {
		return r.checkpoint(ctx)
	}
	return nil
}

// checkpoint saves the record and makes room in the logs.
func (r *reader) checkpoint(ctx context.Context) error {
	if r.unsaved {
		if err := r.save(ctx); err != nil {
			return err
		}
	}
	for _, q := range []*queue{r.input, r.control} {
		// A closed session may never be read again.
		if q.crowded() || !r.record.Open && q.cursor.Untrimmed > 0 {
			if err := q.trim(ctx); err != nil {
				return err
			}
			r.unsaved = true
		}
	}
	return nil
}
