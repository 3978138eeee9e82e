package local

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// No call announces that a runner has come up or died, so live runners are looked at.
const (
	startingInterval = 5 * time.Millisecond
	runningInterval  = 500 * time.Millisecond
)

// callInterval is how often a frozen runner, which has no worker, hears that it is not abandoned.
const callInterval = time.Minute

// Watch implements [sandbox.Provider]. It returns nil when ctx ends, and keeps nothing for a
// sandbox that has no runner.
func (p *Provider) Watch(ctx context.Context, report func(sandbox.Status)) error {
	w := watch{provider: p, report: report, log: zerolog.Ctx(ctx), live: map[sandbox.Ref]sandbox.Status{}}
	if err := w.run(ctx); err != nil {
		return fmt.Errorf("watch the sandboxes: %w", err)
	}
	return nil
}

type watch struct {
	provider *Provider
	report   func(sandbox.Status)
	log      *zerolog.Logger
	// live holds the last report of each sandbox that had a runner.
	live map[sandbox.Ref]sandbox.Status
}

func (w *watch) run(ctx context.Context) error {
	notices, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer func() { _ = notices.Close() }()
	if err := notices.Add(filepath.Dir(w.provider.changes.path)); err != nil {
		return err
	}
	changes, err := w.provider.changes.follow()
	if err != nil {
		return err
	}
	defer changes.close()

	running, calls := time.Tick(runningInterval), time.Tick(callInterval)
	for err = w.reportAll(); err == nil; {
		var starting <-chan time.Time
		for _, last := range w.live {
			if starting == nil && last.Phase == sandbox.PhasePending {
				starting = time.After(startingInterval)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-notices.Events:
			err = w.catchUp(changes)
		case <-notices.Errors: // Notices were dropped, but the log has every change.
			err = w.catchUp(changes)
		case <-starting:
			for ref, last := range w.live {
				if last.Phase == sandbox.PhasePending {
					w.look(ref, last)
				}
			}
		case <-calls:
			for ref := range w.live {
				w.provider.folder(ref).listening(ctx)
			}
		case <-running:
			for ref, last := range w.live {
				w.look(ref, last)
			}
		}
	}
	return err
}

func (w *watch) catchUp(changes *follower) error {
	refs, replaced, err := changes.next()
	if err != nil {
		return err
	}
	for _, ref := range refs {
		w.look(ref, sandbox.Status{})
	}
	if replaced {
		return w.reportAll()
	}
	return nil
}

func (w *watch) reportAll() error {
	folders, err := w.provider.folders()
	for _, f := range folders {
		if s, err := f.load(); err != nil {
			w.skip(err)
		} else if s != nil {
			w.look(s.Ref, sandbox.Status{})
		}
	}
	return err
}

// look reports a sandbox unless it stands as known.
func (w *watch) look(ref sandbox.Ref, known sandbox.Status) {
	seen, err := w.provider.folder(ref).observe(ref)
	if seen.PodUID != "" {
		w.live[ref] = seen
	} else {
		delete(w.live, ref)
	}
	if err != nil {
		w.skip(err)
	} else if seen != known {
		w.report(seen)
	}
}

// skip keeps one unreadable sandbox from hiding the others. Get returns the same error.
func (w *watch) skip(err error) {
	w.log.Warn().Err(err).Msg("cannot watch a sandbox")
}
