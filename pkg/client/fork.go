package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// forkTTL removes the snapshot of a client that was killed. A fork that is open no longer needs it.
	forkTTL = events.Duration(time.Hour)
	// tidyTimeout is how long a fork goes on tidying up once its context has ended.
	tidyTimeout = 10 * time.Second
)

// Fork starts new sessions, each with a copy of this one's files and env, and with what open sets.
// It takes one snapshot for all, and deletes it again. The results are in the order of the names,
// and some may be ok though others are not.
func (s *Session) Fork(ctx context.Context, open events.SessionOpen, names ...string) (_ []Result, err error) {
	for i, name := range names {
		if err := s.client.Session(name).address.Validate(); err != nil {
			return nil, err
		}
		if name == s.address.Session || slices.Contains(names[:i], name) {
			return nil, fmt.Errorf("the session %s is named twice", name)
		}
	}
	create, err := events.New(s.client.source, uuid.NewString(), &events.SnapshotCreate{TTL: new(forkTTL)})
	if err != nil {
		return nil, err
	}
	work, err := s.Send(ctx, create)
	if err != nil && ctx.Err() != nil {
		// It may have been stored all the same.
		err = errors.Join(err, s.discard(ctx, s.Attach(create.Source(), create.ID()), Result{}))
	}
	if err != nil {
		return nil, err
	}
	taken, err := work.Wait(ctx)
	defer func() { err = errors.Join(err, s.discard(ctx, work, taken)) }()
	if err != nil {
		return nil, err
	}
	if err := taken.Err(); err != nil {
		return nil, err
	}
	open.From = taken.Snapshot
	results, failures := make([]Result, len(names)), make([]error, len(names))
	var opening sync.WaitGroup
	for i, name := range names {
		opening.Go(func() { results[i], failures[i] = s.client.Session(name).Limited(s.scopes()).Do(ctx, &open) })
	}
	opening.Wait()
	return results, errors.Join(failures...)
}

// discard leaves no snapshot of a snapshot.create, whose result is blank if it has not come.
func (s *Session) discard(ctx context.Context, work *Work, taken Result) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	if taken.Outcome == "" {
		var stopped Result
		stopped, err = s.Do(ctx, &events.Cancel{ID: work.ID()})
		if err == nil && stopped.Reason != events.ReasonNotFound {
			taken, err = work.Wait(ctx)
		}
	}
	if taken.Snapshot != "" {
		_, err = s.Snapshots().Delete(ctx, taken.Snapshot)
	}
	if err != nil && !errors.Is(err, ErrNoSnapshot) {
		return fmt.Errorf("the fork's snapshot may stay for %s: %w", forkTTL, err)
	}
	return nil
}
