package watcher

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

const (
	senders, sleeperSenders = 8, 2

	signalTimeout = 5 * time.Second
	minRetry      = 50 * time.Millisecond
	maxRetry      = 2 * time.Second
	// passing is how long a phase on the way to another is kept back. No workflow waits for one,
	// and a signal would get in the way of the next.
	passing = time.Second
	// echo is how long a status that has been sent is not sent again. A sandbox is several
	// objects, and most of their changes leave its status as it was.
	echo = 2 * time.Second
)

type queue = workqueue.TypedRateLimitingInterface[sandbox.Ref]

// relay keeps only the newest unsent status of each sandbox, so a Temporal outage costs it
// bounded memory.
type relay struct {
	send func(context.Context, sandbox.Status) error
	// sleepers are apart, because a watcher that starts reports them all, and no wake should wait for that.
	others, sleepers queue
	sent             *cache.Expiring
	cancel           context.CancelFunc
	running          sync.WaitGroup

	mu     sync.Mutex
	unsent map[sandbox.Ref]sandbox.Status
}

func startRelay(ctx context.Context, send func(context.Context, sandbox.Status) error) *relay {
	r := &relay{send: send, sent: cache.NewExpiring(), unsent: map[sandbox.Ref]sandbox.Status{}}
	ctx, r.cancel = context.WithCancel(ctx)
	start := func(senders int) queue {
		q := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[sandbox.Ref](minRetry, maxRetry))
		for range senders {
			r.running.Go(func() {
				for r.sendNext(ctx, q) {
				}
			})
		}
		return q
	}
	r.others, r.sleepers = start(senders), start(sleeperSenders)
	return r
}

func (r *relay) stop() {
	r.cancel()
	r.others.ShutDown()
	r.sleepers.ShutDown()
	r.running.Wait()
}

func (r *relay) report(status sandbox.Status) {
	r.mu.Lock()
	r.unsent[status.Ref] = status
	r.mu.Unlock()
	switch status.Phase {
	case sandbox.PhasePending, sandbox.PhaseSuspending, sandbox.PhaseDeleting:
		r.others.AddAfter(status.Ref, passing)
	case sandbox.PhaseSuspended:
		r.sleepers.Add(status.Ref)
	default:
		r.others.Add(status.Ref)
	}
}

func (r *relay) sendNext(ctx context.Context, q queue) (more bool) {
	ref, closed := q.Get()
	if closed || ctx.Err() != nil {
		return false
	}
	defer q.Done(ref)

	r.mu.Lock()
	status, unsent := r.unsent[ref]
	r.mu.Unlock()
	if last, _ := r.sent.Get(ref); unsent && last != status {
		attempt, cancel := context.WithTimeout(ctx, signalTimeout)
		defer cancel()
		if err := r.send(attempt, status); err != nil {
			if ctx.Err() == nil && q.NumRequeues(ref) == 0 {
				zerolog.Ctx(ctx).Warn().Err(err).Str("tenant", ref.Tenant).Str("session", ref.Session).
					Msg("cannot signal the session's workflow; retrying")
			}
			q.AddRateLimited(ref)
			return true
		}
		r.sent.Set(ref, status, echo)
	}
	q.Forget(ref)

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unsent[ref] == status {
		delete(r.unsent, ref)
	}
	return true
}
