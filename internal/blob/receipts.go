package blob

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/await"
)

const (
	// A reader may keep the writer waiting for firstPatience, and chunkPatience more for each chunk
	// that it takes. No more than mostPatience can be saved up.
	firstPatience = 250 * time.Millisecond
	chunkPatience = 10 * time.Millisecond
	mostPatience  = time.Second
)

// A reader's receipt counts the chunks that it has taken, or is this to have the writer go on without it.
const declined = -1

func sendReceipt(conn *nats.Conn, subject string, taken int) {
	_ = conn.Publish(subject, []byte(strconv.Itoa(taken))) // failing that, the writer's patience runs out
}

// receipts is how a writer keeps in step with a reader.
type receipts struct {
	latest   atomic.Int64
	heard    await.Flag
	patience time.Duration
}

// hearReceipts listens until ctx ends, and calls each as one comes.
func hearReceipts(ctx context.Context, conn *nats.Conn, subject string, each func()) (*receipts, error) {
	r := &receipts{heard: make(await.Flag, 1), patience: firstPatience}
	r.latest.Store(declined)
	sub, err := conn.Subscribe(subject, func(msg *nats.Msg) {
		// The server sends an empty message if nobody is listening.
		if receipt, err := strconv.ParseInt(string(msg.Data), 10, 64); err == nil {
			each()
			r.latest.Store(receipt)
		}
		r.heard.Raise()
	})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = sub.Unsubscribe() }) // fails only where there is nothing to undo
	return r, nil
}

// hear reports whether a receipt has come in time.
func (r *receipts) hear(ctx context.Context) bool {
	began := time.Now()
	select {
	case <-r.heard:
		r.patience -= time.Since(began)
		return true
	case <-time.After(r.patience):
	case <-ctx.Done():
	}
	return false
}

func (r *receipts) earnPatience() { r.patience = min(r.patience+chunkPatience, mostPatience) }
