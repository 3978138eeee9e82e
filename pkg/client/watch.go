package client

import (
	"context"
	"encoding/json"
	"errors"
	"iter"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/pkg/events"
)

var errLeftLoop = errors.New("the loop has ended")

// Watch starts a watch, and yields each change once and in order. The first is
// [events.ChangeReady]. The watch is cancelled when the loop or ctx ends. If it ends by itself, as
// at a suspend, the last error is a [*ResultError].
func (s *Session) Watch(ctx context.Context, request events.FileWatch) iter.Seq2[events.FileChange, error] {
	return func(yield func(events.FileChange, error) bool) {
		work, err := s.Start(ctx, &request)
		if err != nil {
			yield(events.FileChange{}, err)
			return
		}
		work.Changes(ctx)(yield)
	}
}

// Changes is [Session.Watch] for a watch that has been started.
func (w *Work) Changes(ctx context.Context) iter.Seq2[events.FileChange, error] {
	return func(yield func(events.FileChange, error) bool) {
		result, err := w.Stream(ctx, Output{Events: func(e event.Event) error {
			var change events.FileChange
			if e.Type() == events.TypeFileChange && json.Unmarshal(e.Data(), &change) == nil && !yield(change, nil) {
				return errLeftLoop
			}
			return nil
		}})
		if err == nil {
			err = &ResultError{Result: result.Result}
		} else {
			w.Abandon(ctx)
		}
		if !errors.Is(err, errLeftLoop) {
			yield(events.FileChange{}, err)
		}
	}
}

// takeEvent drops the repeat of a change, which a crash can store.
func (r *reader) takeEvent(e event.Event) error {
	var change events.FileChange
	if e.Type() == events.TypeFileChange && json.Unmarshal(e.Data(), &change) == nil {
		if change.Index < r.changes {
			return nil
		}
		r.changes = change.Index + 1
	}
	return r.onEvent(e)
}
