package ingest

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

// junkPerSecond is fewer dead letters than any disk manages.
const junkPerSecond = 100

// junk dead-letters messages beside the pull loop, so that no event waits for them. It keeps only
// their receipts, and the consumer's limit on unacknowledged messages bounds those.
type junk struct {
	log      *store.Log
	consumer *store.Consumer
	added    chan struct{}

	mu       sync.Mutex
	queue    []uint64
	receipts map[uint64]string
}

func newJunk(log *store.Log, consumer *store.Consumer) *junk {
	return &junk{log: log, consumer: consumer, added: make(chan struct{}, 1), receipts: map[uint64]string{}}
}

func (j *junk) add(sequence uint64, receipt string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if _, queued := j.receipts[sequence]; !queued {
		j.queue = append(j.queue, sequence)
	}
	j.receipts[sequence] = receipt
	if wait := len(j.queue) / junkPerSecond; wait > 0 {
		// Otherwise the whole backlog would be delivered again and again, ahead of events.
		j.consumer.Postpone(receipt, time.Duration(wait)*time.Second)
	}
	select {
	case j.added <- struct{}{}:
	default:
	}
}

func (j *junk) next() (sequence uint64, receipt string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.queue) > 0 {
		sequence, j.queue = j.queue[0], j.queue[1:]
		receipt = j.receipts[sequence]
		delete(j.receipts, sequence)
	}
	return sequence, receipt
}

// clear works until ctx ends. A message whose letter was not stored is delivered again.
func (j *junk) clear(ctx context.Context) {
	for ctx.Err() == nil {
		sequence, receipt := j.next()
		if receipt == "" {
			select {
			case <-j.added:
			case <-ctx.Done():
			}
		} else if j.deadLetter(ctx, sequence) {
			j.consumer.Acknowledge(receipt, true)
		}
	}
}

// deadLetter reports whether the message is done with.
func (j *junk) deadLetter(ctx context.Context, sequence uint64) bool {
	msg, err := j.log.At(ctx, sequence)
	if msg == nil {
		// If it is gone, the session's reader got there first.
		return err == nil
	}
	_, _, cause := eventIn(msg)
	if cause == nil {
		// The stream has been made again, and this is another message.
		return false
	}
	err = j.log.DeadLetter(ctx, msg, cause)
	// The cause quotes the message, so it goes with the letter and not into the log.
	zerolog.Ctx(ctx).Warn().Err(err).Str("subject", msg.Subject).Uint64("sequence", msg.Sequence).Func(func(line *zerolog.Event) {
		if address, err := events.ParseSubject(msg.Subject); err == nil {
			line.Str("tenant", address.Tenant).Str("session", address.Session)
		}
	}).Bool("stored", err == nil).Msg("dead letter")
	return err == nil
}
