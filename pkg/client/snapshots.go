package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
)

// Errors of [Snapshots], to test for with [errors.Is].
var (
	ErrNoSnapshot = errors.New("no such snapshot")
	// ErrAmbiguous means that several sessions have a snapshot of that name.
	ErrAmbiguous = errors.New("the snapshot's name is ambiguous")
)

// Snapshots lists, describes and deletes snapshots, and wakes no session. To take or restore one,
// give [Session.Do] an [events.SnapshotCreate] or an [events.SnapshotRestore].
type Snapshots struct {
	client *Client
	// session is whose names go first, and with confined the only one whose snapshots exist.
	session  string
	confined bool
}

// SnapshotFilter picks snapshots. The zero value picks all.
type SnapshotFilter struct {
	// Session is the one that they were taken of. Labels must all match.
	Session string
	Labels  map[string]string
	// After starts the list behind the snapshot with this id.
	After string
	// PageSize is how many to fetch at a time. Set it if you mean to stop early.
	PageSize int
}

// Snapshots returns the tenant's.
func (c *Client) Snapshots() Snapshots { return Snapshots{client: c} }

// Snapshots returns those that the session's events can name.
func (s *Session) Snapshots() Snapshots {
	return Snapshots{client: s.client, session: s.address.Session, confined: s.confined}
}

// Confined returns a handle to which only the session's own snapshots exist, in its events too. It
// is for a program that acts for someone who may use only this session.
func (s *Session) Confined() *Session {
	confined := *s
	confined.confined = true
	return &confined
}

// confine marks an event that could name a snapshot, if the handle is confined.
func (s *Session) confine(e event.Event) event.Event {
	if s.confined && slices.Contains([]string{events.TypeSnapshotCreate, events.TypeSnapshotRestore, events.TypeSessionOpen}, e.Type()) {
		e.Context = e.Context.Clone()
		e.SetExtension(events.AttrConfined, true)
	}
	return e
}

// List yields snapshots in the order of their ids. An error ends the sequence.
func (s Snapshots) List(ctx context.Context, filter SnapshotFilter) iter.Seq2[events.Snapshot, error] {
	return func(yield func(events.Snapshot, error) bool) {
		request := api.SnapshotListRequest{Session: filter.Session, Labels: filter.Labels, After: filter.After, Limit: filter.PageSize}
		if s.confined {
			if request.Session = s.session; filter.Session != "" && filter.Session != s.session {
				return
			}
		}
		for {
			page, err := ask[api.SnapshotPage](ctx, s.client, api.SnapshotsSubject(s.client.tenant, api.OpSnapshotList), request, 0)
			if err != nil {
				yield(events.Snapshot{}, err)
				return
			}
			for _, snapshot := range page.Snapshots {
				if !yield(snapshot, nil) {
					return
				}
			}
			if request.After = page.Next; page.Next == "" {
				return
			}
		}
	}
}

// Get describes the snapshot that an id, a name or SESSION/NAME stands for.
func (s Snapshots) Get(ctx context.Context, ref string) (events.Snapshot, error) {
	return s.ask(ctx, api.OpSnapshotDescribe, ref)
}

// Delete deletes a snapshot, which harms no other, and no session that began as it.
func (s Snapshots) Delete(ctx context.Context, ref string) (events.Snapshot, error) {
	// The request may be repeated, and by then a name could stand for another.
	snapshot, err := s.Get(ctx, ref)
	if err != nil {
		return snapshot, err
	}
	if _, err = s.ask(ctx, api.OpSnapshotDelete, snapshot.ID); errors.Is(err, ErrNoSnapshot) {
		err = nil
	}
	return snapshot, err
}

func (s Snapshots) ask(ctx context.Context, operation, ref string) (events.Snapshot, error) {
	if err := events.CheckSnapshotRef(ref); err != nil {
		return events.Snapshot{}, err
	}
	request := api.SnapshotRequest{Snapshot: ref, Session: s.session, Confined: s.confined}
	snapshot, err := ask[events.Snapshot](ctx, s.client, api.SnapshotsSubject(s.client.tenant, operation), request, 0)
	switch refusal, refused := errors.AsType[*api.Error](err); {
	case refused && refusal.Code == api.CodeNotFound:
		err = fmt.Errorf("%w: %s", ErrNoSnapshot, ref)
	case refused && refusal.Code == api.CodeConflict:
		err = fmt.Errorf("%w: %w", ErrAmbiguous, err)
	}
	return snapshot, err
}
