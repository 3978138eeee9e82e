package store

import (
	"context"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// Watchers are a session's watches that are polled by clients which keep no place of their own, as
// in E2B's API, and the contexts that such clients have made. They are in the bucket of records.
type Watchers struct {
	record.Stamp
	Watchers []Watcher `json:"watchers"`
	Contexts []Context `json:"contexts,omitempty"`
}

// Context is what it takes to start an interpreter again once it has died.
type Context struct {
	events.Interpreter
	Cwd string `json:"cwd"`
}

// Watcher is how far one watch has been read.
type Watcher struct {
	// Source and ID are those of its event.
	Source string `json:"source"`
	ID     string `json:"id"`
	// Entries says that its client wants those.
	Entries bool `json:"entries,omitempty"`
	// Sequence, Index and Kind are those of the last change that was handed out.
	Sequence uint64            `json:"sequence"`
	Index    int64             `json:"index"`
	Kind     events.ChangeKind `json:"kind"`
}

func watchersKey(address events.Address) string {
	return address.Tenant + ".watchers." + address.Session
}

// Watchers reads a session's, which are blank if it has none.
func (s *Store) Watchers(ctx context.Context, address events.Address) (*Watchers, error) {
	watchers := &Watchers{}
	return watchers, s.load(ctx, records, watchersKey(address), watchers)
}

// SaveWatchers fails with [ErrConflict] if they have changed since they were read.
func (s *Store) SaveWatchers(ctx context.Context, address events.Address, watchers *Watchers) error {
	return s.save(ctx, records, watchersKey(address), watchers)
}

// ForgetWatchers deletes those of a session, unless it is open.
func (s *Store) ForgetWatchers(ctx context.Context, address events.Address) error {
	return s.forgetRow(ctx, address, watchersKey(address), &Watchers{}, func(*record.Record) bool { return true })
}
