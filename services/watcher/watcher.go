// Package watcher tells each session's workflow what the cluster shows of its sandbox.
//
// It only reads, and it sends whole states that the workflow checks for staleness, so any number
// of watchers may run. With none, sessions fall back on slower reads of their own.
package watcher

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"go.temporal.io/sdk/client"
	"k8s.io/client-go/util/workqueue"

	"github.com/lullwake/lullwake/internal/signals"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const (
	senders       = 8
	signalTimeout = 5 * time.Second
	minRetry      = 50 * time.Millisecond
	maxRetry      = 2 * time.Second
)

// Config is what a watcher runs on.
type Config struct {
	Temporal client.Client
	Provider sandbox.Provider
	// Ready, if set, is called once the watcher has begun.
	Ready func()
}

// Run watches until ctx ends.
func Run(ctx context.Context, config Config) error {
	ctx, stop := context.WithCancel(ctx)
	r := &relay{
		temporal: config.Temporal,
		unsent:   map[sandbox.Ref]sandbox.Status{},
		queue: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[sandbox.Ref](minRetry, maxRetry)),
	}
	var running sync.WaitGroup
	defer running.Wait()
	defer r.queue.ShutDown()
	defer stop()
	for range senders {
		running.Go(func() {
			for r.sendNext(ctx) {
			}
		})
	}
	if config.Ready != nil {
		config.Ready()
	}
	if err := config.Provider.Watch(ctx, r.report); err != nil && ctx.Err() == nil {
		return fmt.Errorf("watch sandboxes: %w", err)
	}
	return nil
}

// relay keeps only the newest unsent status of each sandbox, so a Temporal outage costs it
// bounded memory.
type relay struct {
	temporal client.Client
	queue    workqueue.TypedRateLimitingInterface[sandbox.Ref]

	mu     sync.Mutex
	unsent map[sandbox.Ref]sandbox.Status
}

func (r *relay) report(status sandbox.Status) {
	r.mu.Lock()
	r.unsent[status.Ref] = status
	r.mu.Unlock()
	r.queue.Add(status.Ref)
}

func (r *relay) sendNext(ctx context.Context) (more bool) {
	ref, closed := r.queue.Get()
	if closed || ctx.Err() != nil {
		return false
	}
	defer r.queue.Done(ref)

	r.mu.Lock()
	status, unsent := r.unsent[ref]
	r.mu.Unlock()
	if !unsent {
		return true
	}

	attempt, cancel := context.WithTimeout(ctx, signalTimeout)
	defer cancel()
	if err := signals.Observe(attempt, r.temporal, status); err != nil {
		if ctx.Err() == nil && r.queue.NumRequeues(ref) == 0 {
			zerolog.Ctx(ctx).Warn().Err(err).Str("tenant", ref.Tenant).Str("session", ref.Session).
				Msg("cannot signal the session's workflow; retrying")
		}
		r.queue.AddRateLimited(ref)
		return true
	}
	r.queue.Forget(ref)

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unsent[ref] == status {
		delete(r.unsent, ref)
	}
	return true
}
