package blob

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/leader"
)

// NATS does not read a stream while it writes to it, so fetching a draft's chunks holds up their
// writer. A reader that keeps up takes them on their way to the store instead, and fetches only those
// that it misses.

const (
	// credit is how many chunks NATS may send that the reader has not taken. Then it ends the
	// subscription, so a writer cannot flood the reader's connection.
	credit = 12
	// overhearPatience is how long a reader waits for a chunk before it looks in the store.
	overhearPatience = 50 * time.Millisecond
)

// ears bounds how many of a process's readers overhear, and so their memory.
var ears = make(chan struct{}, 1)

// ear hears a draft's chunks as they are published.
type ear struct {
	conn    *nats.Conn
	subject string
	// sub is nil if subscribing has failed.
	sub   *nats.Subscription
	stop  func() bool
	heard chan *nats.Msg
	taken int
	// early has been taken, and waits for the chunks before it.
	early *nats.Msg
	// inStep says that the reader's last chunk was overheard, so the next should be too.
	inStep bool
}

// Overhear is [Bucket.Follow] for a service. What it reads may not be stored yet, or ever.
func (b Bucket) Overhear(ctx context.Context, draft Draft) (*Reader, error) {
	r, err := b.Follow(ctx, draft)
	if err == nil && r.batches.hasShare && takeOne(ctx, ears) {
		r.ear = &ear{conn: b.Conn, subject: b.chunkSubject(draft.ID)}
		r.ear.listen(ctx)
	}
	return r, err
}

// listen starts a subscription, in place of any other. If that fails, the chunks are in the store.
func (e *ear) listen(ctx context.Context) {
	if e.sub != nil {
		e.stop()
		_ = e.sub.Unsubscribe() // fails only where there is nothing to undo
		e.sub = nil
	}
	heard := make(chan *nats.Msg, credit)
	sub, err := e.conn.Subscribe(e.subject, func(chunk *nats.Msg) {
		select {
		case heard <- chunk:
		default:
		}
	})
	if err != nil {
		return
	}
	_ = sub.AutoUnsubscribe(credit) // fails only once the subscription has ended
	e.sub, e.heard, e.taken = sub, heard, 0
	e.stop = context.AfterFunc(ctx, func() { _ = sub.Unsubscribe() }) // fails only where there is nothing to undo
}

// take returns the chunk with this index, or nil if that is to be looked for in the store.
func (e *ear) take(ctx context.Context, index int, ended <-chan struct{}) *nats.Msg {
	if e == nil || e.sub == nil {
		return nil
	}
	for range credit {
		if e.early == nil && !e.receive(ctx, ended) {
			break
		}
		chunk := e.early
		at, numbered := leader.Number(chunk, indexHeader)
		if at > uint64(index) {
			break
		}
		if e.early = nil; numbered && at == uint64(index) {
			e.inStep = true
			return chunk
		}
	}
	e.inStep = false
	return nil
}

// receive reports whether it has set early.
func (e *ear) receive(ctx context.Context, ended <-chan struct{}) bool {
	if len(e.heard) > 0 {
		e.early = <-e.heard
	} else if e.sub.IsValid() {
		if !e.inStep {
			return false
		}
		select {
		case e.early = <-e.heard:
		case <-time.After(overhearPatience): // more credit may have come too late
		case <-ended:
		case <-ctx.Done():
		}
	}
	if e.early == nil {
		e.listen(ctx)
		return false
	}
	e.taken++
	_ = e.sub.AutoUnsubscribe(e.taken + credit) // fails only once the subscription has ended
	return true
}
