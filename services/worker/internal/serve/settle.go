package serve

import (
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// settleAfter gives the work that woke a session a head start over all that it need not wait for.
// The workflow is told tellAfter later still, so that in a burst Temporal sees to the other starts first.
const settleAfter, tellAfter = 100 * time.Millisecond, time.Second

// MayServe reports whether a Triage that wants a sandbox, and has its slot, may look for one at hand.
func (r *Reader) MayServe() bool { return r.inbox.MayServe() }

// ServeOn goes on from such a Triage as [Serve] does, on a sandbox that is ready.
func ServeOn(ctx context.Context, r *Reader, box Sandbox, status sandbox.Status) (signals.TaskDone, error) {
	r.inbox.ServeOn(time.Now(), status)
	done, err := Serve(ctx, r, box)
	done.Sandbox = status
	return done, err
}

// settle does what a wake has not waited for.
func (s *server) settle(ctx context.Context) {
	s.tell(ctx)
	s.restore(ctx)
}

// tell tells the workflow of a Serve that began as a Triage. If it cannot, the task's result does.
func (s *server) tell(ctx context.Context) {
	task := s.hold.Task
	if !task.MayServe {
		return
	}
	news := signals.Serving{Fence: task.Fence, Facts: s.config.Facts(), Sandbox: task.Sandbox}
	tell := func(ctx context.Context) error {
		if !await.Sleep(ctx, tellAfter) {
			return ctx.Err()
		}
		return s.config.Tell(ctx, task.Address, news)
	}
	s.beside.run(ctx, "", tell, func(err error) error {
		if err != nil && ctx.Err() == nil {
			zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot tell the workflow that the session is awake")
			s.inbox.Yield()
		}
		return nil
	})
}
