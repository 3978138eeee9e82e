package serve

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/convey"
	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// Snapshots stream between the vault and the runner, beside the loop.

// compareTimeout is how long a session puts off its sleep to learn that its snapshot is current.
const compareTimeout = 5 * time.Second

// conveying is what Serve knows of those streams.
type conveying struct {
	// works are by their keys, until the runner has given their outcomes.
	works    map[string]*conveyance
	progress atomic.Pointer[events.Transfer]
}

type conveyance struct {
	stop context.CancelFunc
	// cut, for a snapshot that is being taken, stops its bytes and leaves the runner to report the end.
	cut context.CancelFunc
	// over is closed once the bytes have stopped. taken is then the snapshot, if this has committed one.
	over  chan struct{}
	taken events.Snapshot
}

func (s *server) route(begun events.Transfer) convey.Route {
	s.conveying.progress.Store(&begun)
	return convey.Route{Vault: s.config.Vault, Runner: s.runner, Progress: func(t events.Transfer) { s.conveying.progress.Store(&t) }}
}

func (s *server) showProgress() {
	if transfer := s.conveying.progress.Load(); transfer != nil {
		s.inbox.Progressed(*transfer)
	}
}

// convey moves the bytes of work that has started, and sees to it that the work then ends.
func (s *server) convey(ctx context.Context, e inbox.Convey) {
	route, address, c := s.route(events.Transfer{Restoring: e.Work.Create == nil}), s.hold.Address, &conveyance{over: make(chan struct{})}
	move := func(ctx context.Context) error { return route.Restore(ctx, e.Key, address, e.Work.ID) }
	if e.Work.Create != nil {
		draft := s.draft(e.Work)
		wanted, cut := context.WithCancel(context.Background())
		c.cut, move = cut, func(ctx context.Context) error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(wanted, cancel)()
			entry, err := route.Take(ctx, e.Key, draft, wire.Capture{})
			if c.taken = entry.Snapshot; wanted.Err() != nil {
				return nil //nolint:nilerr // It was cut on purpose.
			}
			return err
		}
	}
	ctx, c.stop = context.WithCancel(ctx)
	s.conveying.works[e.Key] = c
	why := fmt.Sprintf("its transfer has lasted over %s", transferTimeout)
	s.beside.run(ctx, "", func(ctx context.Context) error {
		err := move(ctx)
		switch close(c.over); {
		case ctx.Err() != nil:
		case err == nil || convey.Failure(err) != nil:
			why = "the sandbox did not report its end"
			await.Sleep(ctx, runnerTimeout)
		default:
			return fmt.Errorf("move a snapshot: %w", err)
		}
		return nil
	}, func(err error) error {
		if c.stop(); err == nil && s.conveying.works[e.Key] == c {
			s.inbox.Overdue(e.Key, why)
		}
		return err
	})
}

// cutShort follows a cancel. The runner waits out a commit that it has asked for, however slow the store is.
func (s *server) cutShort(key string) {
	if c := s.conveying.works[key]; c != nil && c.cut != nil {
		c.cut()
	}
}

// conclude takes the outcome of such work. Whether there is a snapshot is for the vault to say.
func (s *server) conclude(ctx context.Context, entry *record.Entry, item wire.OutboxItem) {
	c, result := s.conveying.works[item.Key], resultOf(entry.Type, item.Outcome)
	if delete(s.conveying.works, item.Key); c != nil {
		c.stop()
	}
	if entry.Snapshot.Create == nil || s.config.Vault == nil {
		s.inbox.Ended(time.Now(), item.Key, result)
		return
	}
	address, id := s.hold.Address, entry.Snapshot.ID
	verify := func(ctx context.Context) error {
		if c != nil {
			if <-c.over; c.taken.ID != "" {
				result = inbox.Taken(c.taken)
				return nil
			}
		}
		// Not even a cancel may cut this short, or its result could deny a snapshot that is kept.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), runnerTimeout)
		defer cancel()
		switch stored, err := s.config.Vault.Get(ctx, address, id); {
		case err == nil:
			result = inbox.Taken(stored.Snapshot)
		case convey.Failure(err) == nil:
			return fmt.Errorf("look for a snapshot: %w", err)
		case result.Outcome == events.OutcomeOK:
			result = failed(wire.Failf(events.ReasonNotFound, "the store does not have the snapshot that the sandbox reported"))
		}
		return nil
	}
	s.beside.run(ctx, item.Key, verify, func(err error) error {
		if err == nil {
			s.inbox.Ended(time.Now(), item.Key, result)
		}
		return err
	})
	s.inbox.Fetching(item.Key, item.Offset)
}

// fill fails the task if it fails. Only a store that is away is worth another.
func (s *server) fill(ctx context.Context, id string) error {
	if s.config.Vault == nil {
		return hold.Refused(errors.New("its files are in a snapshot, and the worker has no --snapshot-url"))
	}
	route, address := s.route(events.Transfer{Restoring: true}), s.hold.Address
	s.beside.run(ctx, "", func(ctx context.Context) error { return route.Restore(ctx, "", address, id) }, func(err error) error {
		if err == nil {
			s.inbox.Filled()
			return nil
		}
		failure := convey.Failure(err)
		switch err = fmt.Errorf("restore the snapshot %s: %w", id, err); {
		case failure == nil:
			return err
		case failure.Reason == wire.ReasonSnapshotStore:
			return hold.OfSandbox(err)
		}
		return hold.Refused(err)
	})
	return nil
}

// compare answers an [inbox.Compare]. In doubt the snapshot is not current, which costs only a wake.
func (s *server) compare(ctx context.Context, id string) record.Likeness {
	ctx, cancel := context.WithTimeout(ctx, compareTimeout)
	defer cancel()
	var root snapshot.ID
	base, err := s.config.Vault.Get(ctx, s.hold.Address, id)
	if err == nil {
		root, err = s.runner.Capture(ctx, "", wire.Capture{Alone: true}, snapshot.Discard{}, nil)
	}
	switch failure := convey.Failure(err); {
	case err == nil && root == base.Root:
		return record.Same
	case err == nil, ctx.Err() != nil, failure != nil && failure.Reason == events.ReasonNotFound:
		return record.Changed
	}
	zerolog.Ctx(ctx).Debug().Err(err).Msg("cannot tell whether the last snapshot is current")
	return ""
}
