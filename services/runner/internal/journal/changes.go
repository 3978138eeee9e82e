package journal

import (
	"context"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// shortOutbox is how many items a result may have to wait behind on account of watches. Each
// costs the worker a write, however small it is.
const shortOutbox = 512

// Change adds what a running watch has seen. ctx bounds the wait for room.
func (j *Journal) Change(ctx context.Context, key string, change events.FileChange) error {
	return j.add(ctx, wire.OutboxItem{Key: key, Change: &change}, nil, j.free)
}

// AwaitShortOutbox returns once few items are undelivered, or ctx ends.
func (j *Journal) AwaitShortOutbox(ctx context.Context) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for len(j.entries) >= shortOutbox {
		if j.await(ctx) != nil {
			return
		}
	}
}
