package runner

import (
	"cmp"
	"context"
	"time"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/runner/internal/files"
)

const (
	// changeWindow is how long a change waits for its repeats, such as the writes that fill a file.
	changeWindow = 20 * time.Millisecond
	// changeBatch is few, because a change that is taken can no longer absorb its repeats.
	changeBatch = 16
	// lastChanges is how many are still reported once a watch has ended.
	lastChanges = 256
)

// watcher moves a watch's changes to the outbox.
type watcher struct {
	*runner
	key       string
	index     int64
	allowance int64
	// describe is nil unless changes are to have entries.
	describe func(*events.FileChange)
}

// runWatch calls started once every later change will be seen.
func (r *runner) runWatch(ctx context.Context, key string, f *wire.File, started func()) wire.Outcome {
	watch, err := r.files.Watch(ctx, *f, func() policy.Policy { return r.latestHello().Setup.Policy })
	if err == nil {
		started()
		w := &watcher{runner: r, key: key, allowance: f.MaxSize}
		if f.Entries {
			w.describe = watch.Describe
		}
		err = w.follow(ctx, watch)
	}
	if ctx.Err() != nil {
		return interrupted(ctx)
	}
	return failed(files.Explain(err, "cannot watch "+files.Quote(f.Path)))
}

func (w *watcher) follow(ctx context.Context, watch *files.Watch) error {
	// It outlasts ctx by a moment, so that a change made before a cancel is reported.
	following, stop := context.WithCancel(w.ctx)
	ended, end := context.WithCancel(ctx)
	failure := make(chan error, 1)
	go func() {
		defer end()
		err := watch.Follow(following)
		watch.Close()
		failure <- err
	}()
	var err error
	for changes, more := []events.FileChange{{Kind: events.ChangeReady}}, false; ; changes, more = watch.Take(changeBatch) {
		if err = w.report(changes); err != nil || ended.Err() != nil {
			break
		}
		if !more {
			select {
			case <-watch.Arrived():
				await.Sleep(ended, changeWindow)
			case <-ended.Done():
			}
		}
		w.journal.AwaitShortOutbox(ended)
	}
	await.Sleep(w.ctx, changeWindow)
	stop()
	cause := <-failure
	changes, more := watch.Take(lastChanges)
	if more {
		changes = append(changes, events.FileChange{Kind: events.ChangeMissed})
	}
	if err == nil {
		err = w.report(changes)
	}
	return cmp.Or(err, cause, ctx.Err())
}

func (w *watcher) report(changes []events.FileChange) error {
	for _, change := range changes {
		if w.describe != nil {
			w.describe(&change)
		}
		if w.allowance -= wire.ChangeCost(change); w.allowance < 0 {
			return wire.Failf(events.ReasonTooLarge, "its changes have reached the profile's cap on output, so later ones are missed; start another")
		}
		change.Index = w.index
		if err := w.journal.Change(w.ctx, w.key, change); err != nil {
			return err
		}
		w.index++
	}
	return nil
}
