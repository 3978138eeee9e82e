package task

import (
	"context"
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// endingTimeout is how long cancelled work has to report its outcome, after its grace period. Then
// the sandbox is stopped regardless, and the work is lost.
const endingTimeout = 15 * time.Second

// ending is Serve on its way to a suspend or a close. Whatever still runs is there to be
// cancelled: work that a stop has to wait for keeps it from beginning.
type ending struct {
	done     signals.TaskDone
	deadline time.Time
}

// end begins an ending. A close takes the place of a suspend.
func (s *server) end(want signals.Want, cause signals.Why) {
	if now := s.runner.ending; now == nil || want == signals.WantClose && now.done.Want != want {
		s.runner.ending = &ending{done: signals.TaskDone{Want: want, Why: cause}, deadline: time.Now().Add(s.runner.setup.GracePeriod + endingTimeout)}
	}
}

// cancel gives work the grace period that all else is about to get, if the sandbox is ending.
func (a *attachment) cancel(ctx context.Context, key string) error {
	if a.ending != nil {
		return a.Retire(ctx, key)
	}
	return a.Cancel(ctx, key)
}

// withCause adds what the cluster knows to the result of work that was lost with its pod.
func (h *hold) withCause(result events.Result, podUID string) events.Result {
	if ended := h.task.Sandbox.Ended; result.Outcome == events.OutcomeLost && podUID != "" && ended.PodUID == podUID {
		if result.Message = clip(result.Message + ": " + ended.Message); ended.OutOfMemory {
			result.Reason = "oom_killed"
		}
	}
	return result
}

// windDown cancels what runs, and reports whether the runner has agreed to take no more.
func (s *server) windDown(ctx context.Context) (over bool, err error) {
	ending := s.runner.ending
	why := "the session was suspended"
	if ending.done.Want == signals.WantClose {
		why = "the session was closed"
	}
	if s.runner.upload != nil {
		s.runner.upload.abort()
	}
	for _, j := range s.runner.jobs {
		if err := s.cancelJob(ctx, j, why); err != nil {
			return false, err
		}
	}
	if time.Now().After(ending.deadline) {
		return true, nil
	}
	if len(s.runner.jobs) > 0 {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, runnerTimeout)
	defer cancel()
	if over, err = s.runner.Quiesce(ctx); err != nil {
		return false, sandboxError{fmt.Errorf("quiesce: %w", err)}
	}
	return over, nil
}
