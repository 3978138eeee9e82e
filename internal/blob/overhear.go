package blob

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/leader"
	"github.com/lullwake/lullwake/pkg/events"
)

// NATS does not read a stream while it writes to it, so fetching a draft's chunks holds up their
// writer. A reader that keeps up takes them on their way to the store instead, and fetches only those
// that it misses. Once behind it would seldom catch up, so the writer waits for it a little.

const (
	// credit is how many chunks NATS may send that the reader has not taken. Then it ends the
	// subscription, so a writer cannot flood the reader's connection.
	credit = 12
	// lead is how many chunks the writer may be ahead of it.
	lead = credit - 4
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

func overheardSubject(a events.Address, draft Draft) string {
	return tunnelSubject(a, draft.ID+".down")
}

// Announce tells a session's worker of the object, before a Put that ends with ctx.
func (w *Writer) Announce(ctx context.Context, a events.Address, folder string) {
	w.overhearer, _ = hearReceipts(ctx, w.bucket.Conn, overheardSubject(a, w.Draft), func() {}) // failing that, it waits for nobody
	Uploading.Send(w.bucket.Conn, a, Writing{Draft: w.Draft, Folder: folder})
}

// keepInStep holds a chunk back while a reader that overhears is far behind it, unless that one is slow.
func (w *Writer) keepInStep(ctx context.Context, index int64) {
	for w.overhearer != nil {
		if taken := w.overhearer.latest.Load(); taken == declined || index-taken < lead {
			w.overhearer.earnPatience()
			return
		}
		if !w.overhearer.hear(ctx) {
			w.overhearer = nil
		}
	}
}

// Overhear is [Bucket.Follow] for a service. What it reads may not be stored yet, or ever.
func (b Bucket) Overhear(ctx context.Context, a events.Address, draft Draft) (*Reader, error) {
	r, err := b.Follow(ctx, draft)
	if err == nil && r.batches.hasShare && takeOne(ctx, ears) {
		r.ear = &ear{conn: b.Conn, subject: b.chunkSubject(draft.ID)}
		r.ear.listen(ctx)
		r.receipts = overheardSubject(a, draft)
		r.confirm(0)
		context.AfterFunc(ctx, func() { r.confirm(declined) })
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
