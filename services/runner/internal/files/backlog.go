package files

import (
	"sync"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// maxBacklog bounds the [wire.ChangeCost] of the changes that wait, which makes about 16,000.
const maxBacklog = 8 << 20

// Backlog holds a watch's changes until they are taken. It is safe for concurrent use.
type Backlog struct {
	arrived await.Flag

	mu      sync.Mutex
	changes []*events.FileChange
	// latest has the last change that waits for each path.
	latest map[string]*events.FileChange
	cost   int64
}

// Arrived tells that there may be changes to take.
func (b *Backlog) Arrived() <-chan struct{} { return b.arrived }

// put drops a change that one that waits will tell of: the same again, or a gap.
func (b *Backlog) put(change events.FileChange) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.cost >= maxBacklog {
		change = events.FileChange{Kind: events.ChangeMissed}
	}
	if same := b.latest[change.Path]; same != nil && *same == change {
		return
	}
	if b.latest == nil {
		b.latest = map[string]*events.FileChange{}
	}
	b.changes, b.latest[change.Path] = append(b.changes, &change), &change
	b.cost += wire.ChangeCost(change)
	b.arrived.Raise()
}

func (b *Backlog) miss() { b.put(events.FileChange{Kind: events.ChangeMissed}) }

// Take returns up to so many of the oldest changes, and whether there are more.
func (b *Backlog) Take(most int) (taken []events.FileChange, more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, change := range b.changes[:min(most, len(b.changes))] {
		if b.latest[change.Path] == change {
			delete(b.latest, change.Path)
		}
		taken, b.cost = append(taken, *change), b.cost-wire.ChangeCost(*change)
	}
	if b.changes = b.changes[len(taken):]; len(b.changes) == 0 {
		b.changes, b.latest = nil, nil
	}
	return taken, b.changes != nil
}
