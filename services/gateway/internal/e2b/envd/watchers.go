package envd

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/e2b/envd/spec"
)

// The synchronous Python SDK polls a watch, and says nothing of what it has had. The changes are in
// the session's events, and the place among them is stored, so that any replica hands each out once.

const (
	// maxWatchers bounds those that are never removed. Far fewer can be running.
	maxWatchers = 64
	// maxPolled bounds one answer.
	maxPolled = 1000
)

var (
	errInPlace   = errors.New("the watch is in place")
	errUnchanged = errors.New("there is nothing to save")
)

// editWatchers calls edit again if another request has come between.
func (c *call) editWatchers(ctx context.Context, edit func(*store.Watchers) error) error {
	for address := c.Session.Address(); ; {
		all, err := c.Store.Watchers(ctx, address)
		if err == nil {
			err = edit(all)
		}
		if err == nil {
			err = c.Store.SaveWatchers(ctx, address, all)
		}
		if errors.Is(err, errUnchanged) {
			return nil
		} else if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// editWatcher is editWatchers for the one with an id, at index i.
func (c *call) editWatcher(ctx context.Context, id string, edit func(all *store.Watchers, i int) error) error {
	if _, err := c.Check(ctx); err != nil {
		return err
	}
	return c.editWatchers(ctx, func(all *store.Watchers) error {
		if i := slices.IndexFunc(all.Watchers, func(w store.Watcher) bool { return w.ID == id }); i >= 0 {
			return edit(all, i)
		}
		return notFound("there is no watcher with the id %.100q", id)
	})
}

func (c *call) createWatcher(ctx context.Context, in *spec.WatchRequest) (*spec.Watcher, error) {
	work, err := c.Session.Start(ctx, new(c.watchOf(in)))
	if err != nil {
		return nil, err
	}
	result, err := work.Stream(ctx, client.Output{Events: func(event.Event) error { return errInPlace }})
	if err == nil {
		return nil, &client.ResultError{Result: result.Result}
	} else if errors.Is(err, errInPlace) {
		err = c.editWatchers(ctx, func(all *store.Watchers) error {
			kept := all.Watchers[max(0, len(all.Watchers)-maxWatchers+1):]
			all.Watchers = append(kept, store.Watcher{Source: work.Source(), ID: work.ID(), Entries: in.GetIncludeEntry(), Kind: events.ChangeReady})
			return nil
		})
	}
	if err != nil {
		work.Abandon(ctx)
	}
	return &spec.Watcher{WatcherId: work.ID()}, err
}

func (c *call) pollWatcher(ctx context.Context, in *spec.Watcher) (*spec.Changes, error) {
	changes := &spec.Changes{}
	return changes, c.editWatcher(ctx, in.GetWatcherId(), func(all *store.Watchers, i int) (err error) {
		// What came before a failure is handed out first. The next poll meets that again.
		if changes.Events, err = c.readChanges(ctx, &all.Watchers[i]); len(changes.Events) > 0 {
			return nil
		} else if err == nil {
			return errUnchanged
		}
		return err
	})
}

// readChanges moves w past the changes that it returns.
func (c *call) readChanges(ctx context.Context, w *store.Watcher) (changes []*spec.Change, err error) {
	for stored, err := range c.Session.Events(ctx, client.Query{After: w.Sequence, Source: w.Source, ID: w.ID}) {
		if err != nil || len(changes) >= maxPolled {
			return changes, err
		}
		if stored.Event.Type() == events.TypeResult {
			ended := &client.ResultError{}
			if err := json.Unmarshal(stored.Event.Data(), &ended.Result); err != nil {
				return changes, err
			}
			return changes, ended
		}
		var change events.FileChange
		switch err := json.Unmarshal(stored.Event.Data(), &change); {
		case err != nil:
			return changes, err
		case change.Index <= w.Index:
			continue
		case change.Kind == events.ChangeMissed || change.Index > w.Index+1:
			return changes, errMissed
		}
		changes = append(changes, changesOf(change, w.Kind, w.Entries)...)
		w.Sequence, w.Index, w.Kind = stored.Sequence, change.Index, change.Kind
	}
	return changes, nil
}

func (c *call) removeWatcher(ctx context.Context, in *spec.Watcher) (*spec.Nothing, error) {
	return &spec.Nothing{}, c.editWatcher(ctx, in.GetWatcherId(), func(all *store.Watchers, i int) error {
		w := all.Watchers[i]
		all.Watchers = slices.Delete(all.Watchers, i, i+1)
		return c.Session.Attach(w.Source, w.ID).Cancel(ctx)
	})
}
