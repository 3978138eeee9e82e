package ingest

import (
	"context"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/store"
)

// junkPerSecond is fewer dead letters than any disk manages.
const junkPerSecond = 100

// maxJunkHeld is far below the consumer's limit on unacknowledged messages, at which it would
// deliver nothing more for anyone. Only a test changes it.
var maxJunkHeld = 5000

// junk dead-letters messages beside the pull loop, so that no event waits for them.
type junk struct {
	log      *store.Log
	consumer *store.Consumer
	added    await.Flag

	mu    sync.Mutex
	queue []*heap
	// held has the queue's heaps by sequence, so that a redelivery takes no more room.
	held map[uint64]*heap
}

// heap is a message that is left unacknowledged until it has its letter. So have those up to
// through by then, which were acknowledged at once: it keeps the doorbells' floor below them. If
// ingest dies first, they wait for their session's reader or the reaper.
type heap struct {
	sequence, through uint64
	receipt           string
}

func (j *junk) add(sequence uint64, receipt string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch length := len(j.queue); {
	case j.held[sequence] != nil:
		j.held[sequence].receipt = receipt
	case length >= maxJunkHeld && sequence > j.queue[length-1].through:
		j.queue[length-1].through = sequence
		j.consumer.Acknowledge(receipt, true)
		return
	default:
		j.held[sequence] = &heap{sequence, sequence, receipt}
		j.queue = append(j.queue, j.held[sequence])
	}
	if wait := len(j.queue) / junkPerSecond; wait > 0 {
		// Otherwise the whole backlog would be delivered again and again, ahead of events.
		j.consumer.Postpone(receipt, time.Duration(wait)*time.Second)
	}
	j.added.Raise()
}

func (j *junk) next() (h *heap) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.queue) > 0 {
		h, j.queue = j.queue[0], j.queue[1:]
		delete(j.held, h.sequence)
	}
	return h
}

// clear works until ctx ends. A message whose letter was not stored is delivered again.
func (j *junk) clear(ctx context.Context) {
	for ctx.Err() == nil {
		h := j.next()
		if h == nil {
			select {
			case <-j.added:
			case <-ctx.Done():
			}
			continue
		}
		// Nothing would deliver these again.
		from := h.sequence + 1
		_ = store.Await(ctx, "room for dead letters", func() (err error) { // it ends only with ctx
			from, err = j.log.DeadLetterJunk(ctx, ">", from, h.through)
			return err
		})
		// A message that is gone has had its letter from the session's reader.
		if _, err := j.log.DeadLetterJunk(ctx, ">", h.sequence, h.sequence); err == nil {
			j.consumer.Acknowledge(h.receipt, true)
		}
	}
}
