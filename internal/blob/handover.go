package blob

import (
	"context"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/pkg/events"
)

// What a file.read returns is stored only so that its session need not wait for the reader. So a
// reader that keeps up is handed the chunks, and none that it has taken is stored. Once it falls behind,
// the rest are stored, and it follows them there. No other can read such an object.

// provenAfter is how many small chunks a reader takes before it is given large ones.
const provenAfter = 4

// handoverSilence is how long a reader waits for a chunk before it looks in the store.
var handoverSilence = time.Second

func handoverSubjects(a events.Address, draft Draft) (chunks, receipts string) {
	return tunnelSubject(a, draft.ID+".down"), tunnelSubject(a, draft.ID+".up")
}

// handover is the writer's end.
type handover struct {
	*receipts
	conn    *nats.Conn
	subject string
	// untaken follow the chunks that are taken.
	untaken []*nats.Msg
	taken   int64
	spares  spares
}

// Offer announces the object to the client that has asked for it, before a Put that ends with ctx.
// Unless that client answers, the object is a standard one.
func (w *Writer) Offer(ctx context.Context, a events.Address, reading Reading) {
	w.offered = true
	chunks, receipts := handoverSubjects(a, w.Draft)
	heard, err := hearReceipts(ctx, w.bucket.Conn, receipts, w.Compress)
	if err != nil {
		return
	}
	reading.Draft = w.Draft
	Downloading.send(w.bucket.Conn, a, reading, receipts)
	if heard.hear(ctx) && heard.latest.Load() != declined {
		heard.patience = firstPatience
		w.handover = &handover{receipts: heard, conn: w.bucket.Conn, subject: chunks, spares: w.spares}
	}
}

// pass keeps a chunk, and reports whether the reader is keeping up.
func (h *handover) pass(ctx context.Context, chunk *nats.Msg) bool {
	// It begins with one at a time, which is all that a slow link should be given.
	keepsUp := h.await(ctx, min(int(h.taken), maxWindow/ChunkSize-1))
	h.untaken = append(h.untaken, chunk)
	return keepsUp && h.conn.PublishMsg(&nats.Msg{Subject: h.subject, Header: chunk.Header, Data: chunk.Data}) == nil
}

// await reports whether the reader has taken all but so many chunks in time.
func (h *handover) await(ctx context.Context, left int) bool {
	for {
		for ; h.taken < h.latest.Load() && len(h.untaken) > 0; h.taken++ {
			h.spares.give(h.untaken[0].Data)
			h.untaken[0], h.untaken = nil, h.untaken[1:]
			h.earnPatience()
		}
		if len(h.untaken) <= left {
			return true
		}
		if !h.hear(ctx) {
			return false
		}
	}
}

// endHandover stores the chunks that the reader has not taken, and sends it there.
func (w *Writer) endHandover(ctx context.Context) error {
	h := w.handover
	w.handover = nil
	w.fast.Store(false)
	_ = h.conn.Publish(h.subject, nil) // failing that, it hears silence
	for _, chunk := range h.untaken {
		if err := w.put(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}

// Decline answers an offer, to say that all of the object is to be stored.
func (b Bucket) Decline(a events.Address, draft Draft) {
	if _, receipts := handoverSubjects(a, draft); isID(draft.ID) {
		sendReceipt(b.Conn, receipts, declined)
	}
}

// Accept answers an offer, and is otherwise [Bucket.Follow].
func (b Bucket) Accept(ctx context.Context, a events.Address, draft Draft) (*Reader, error) {
	r, err := b.Follow(ctx, draft)
	if err != nil {
		return nil, err
	}
	if !r.batches.hasShare {
		b.Decline(a, draft)
		return r, nil
	}
	chunks, receipts := handoverSubjects(a, draft)
	sub, err := b.Conn.SubscribeSync(chunks)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = sub.Unsubscribe() }) // fails only where there is nothing to undo
	r.handed, r.receipts = sub, receipts
	r.handing, r.endHanding = context.WithCancel(ctx)
	r.confirm(0)
	return r, nil
}

// nextHanded returns nil once the rest is to be found in the store.
func (r *Reader) nextHanded() *nats.Msg {
	ctx, cancel := context.WithTimeout(r.handing, handoverSilence)
	defer cancel()
	chunk, err := r.handed.NextMsgWithContext(ctx)
	if err != nil || chunk.Header.Get(indexHeader) != strconv.Itoa(r.index) {
		_ = r.handed.Unsubscribe() // fails only where there is nothing to undo
		r.handed = nil
		return nil
	}
	r.confirm(r.index + 1)
	return chunk
}
