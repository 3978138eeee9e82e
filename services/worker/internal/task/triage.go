package task

import (
	"context"
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// triage answers all that needs no sandbox, and says what the rest needs. As Queue, it goes on
// doing so while the session waits for a slot.
func triage(ctx context.Context, h *hold) (done signals.TaskDone, err error) {
	began, c := time.Now(), &candidacy{hold: h, roused: map[string]bool{}}
	r, err := newReader(ctx, h)
	for ; err == nil; err = r.scout(ctx, 0) {
		if done, err = r.sift(ctx); err == nil && done.Want == signals.WantSandbox {
			done.Want, done.Why, err = c.seek(ctx)
		}
		if err != nil || done.Want != signals.WantSlot || h.task.Kind != signals.Queue || !c.pause(ctx, began) {
			break
		}
	}
	return done, err
}

func (r *reader) sift(ctx context.Context) (done signals.TaskDone, err error) {
	if err := r.advance(ctx); err != nil {
		return done, err
	}
	done.Drained = r.input.head() == nil
	done.Want, done.Why = r.stopWanted()
	switch state := r.record.Change.State; {
	case done.Want != "":
	case !done.Drained || r.record.Wake || len(r.record.Unfinished) > 0:
		done.Want = signals.WantSandbox
		if head := r.input.head(); head != nil && head.input != nil && !r.record.Wake {
			r.noteWaker(head.input.Cause)
		}
	case r.reached(r.record.SleepEnd()):
		done.Want, done.Why = signals.WantClose, signals.Why{Reason: signals.ReasonAsleep, Message: "the session slept for as long as its maxAsleep allows"}
	case r.record.Open && (state == "" || state == events.StateClosed || state == events.StateQueued):
		// What came was an alarm, or has been cancelled, and it still needs a state to rest in.
		done.Want, done.Why = signals.WantSuspend, signals.Why{Reason: signals.ReasonIdle}
	}
	return done, r.checkpoint(ctx)
}
