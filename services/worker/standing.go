package worker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/await"
)

const (
	// clusterCheck is the time between checks of the cluster, and what each has for an answer.
	clusterCheck = 3 * time.Second
	// cutOffAfter is how many must fail in a row.
	cutOffAfter = 2
	// readySubject is answered by the workers that have all that they need.
	readySubject = "lullwake.sys.workers.ready"
)

// standing has a worker that is cut off from the cluster leave tasks to one that is not. If there
// is none it takes them, since many need only the runner.
type standing struct {
	failures atomic.Int64
	// back says that the worker is to take no task.
	back atomic.Bool
}

// keep checks at each interval, and answers the other workers, until ctx ends.
func (s *standing) keep(ctx context.Context, config Config, interval time.Duration) {
	questions, err := config.NATS.Subscribe(readySubject, func(question *nats.Msg) {
		if s.failures.Load() == 0 && config.CheckAll(ctx) == nil {
			_ = question.Respond(nil) // unanswered, the asker takes tasks
		}
	})
	if err != nil {
		return // The connection is closed.
	}
	defer func() { _ = questions.Unsubscribe() }() // fails only where there is nothing to undo

	succeeds := func(check func(context.Context) error) bool {
		ctx, cancel := context.WithTimeout(ctx, interval)
		defer cancel()
		return check(ctx) == nil
	}
	anotherIsReady := func(ctx context.Context) error {
		_, err := config.NATS.RequestWithContext(ctx, readySubject, nil)
		return err
	}
	for range await.Ticks(ctx, interval) {
		if succeeds(config.CheckCluster) {
			s.failures.Store(0)
			s.back.Store(false)
		} else if s.failures.Add(1) >= cutOffAfter {
			back := succeeds(anotherIsReady)
			if was := s.back.Swap(back); back && !was {
				zerolog.Ctx(ctx).Warn().Msg("cannot use Kubernetes; leaving tasks to the workers that can")
			}
		}
	}
}
