package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/lullwake/lullwake/internal/await"
)

// Client is a worker's attachment to a runner. It is safe for concurrent use.
type Client struct {
	link    *link
	session *yamux.Session
	streams chan struct{} // holds a token for each open call
	items   chan OutboxItem
	// acked is the last offset given to Ack, and told the last that a call has carried.
	acked, told atomic.Uint64
	ackDue      await.Flag
	version     int
}

// Attach greets the runner at the other end of conn, which it owns from then on, and closes if
// it fails. Closing conn must interrupt its reads and writes. ctx bounds only the greeting.
func Attach(ctx context.Context, conn io.ReadWriteCloser, h Hello) (*Client, Welcome, error) {
	c := &Client{
		link:    newLink(context.Background(), conn, true),
		streams: make(chan struct{}, maxStreams),
		items:   make(chan OutboxItem, 4),
		ackDue:  make(chan struct{}, 1),
	}
	stop := context.AfterFunc(ctx, func() { c.link.end(ctx.Err()) })
	welcome, err := c.greet(h)
	if !stop() {
		err = ctx.Err()
	}
	if err == nil {
		c.session, err = c.link.multiplex()
	}
	if err != nil {
		err = c.link.fail(err)
		<-c.link.closed
		return nil, Welcome{}, fmt.Errorf("attach to the runner: %w", err)
	}
	go func() {
		c.link.end(c.follow())
		close(c.items)
	}()
	return c, welcome, nil
}

// LimitSilence replaces the ten seconds for which the runner may be silent. They always apply to
// the greeting, which waits for the runner to start.
func (c *Client) LimitSilence(limit time.Duration) {
	c.link.patience.Store(int64((limit + heartbeatInterval - 1) / heartbeatInterval))
}

func (c *Client) greet(h Hello) (Welcome, error) {
	if err := writeOpening(c.link.conn, &greeting{Versions: versions, Hello: h}); err != nil {
		return Welcome{}, broken(err)
	}
	var a answer
	if err := readOpening(c.link.in, &a); err != nil {
		return Welcome{}, err
	}
	if err := a.Problem.err(); err != nil {
		return Welcome{}, err
	}
	if !slices.Contains(versions, a.Version) {
		return Welcome{}, fmt.Errorf("%w: the runner chose %d, and this worker speaks %v", ErrVersion, a.Version, versions)
	}
	if err := a.Welcome.validate(); err != nil {
		return Welcome{}, violation("%v", err)
	}
	c.version = a.Version
	return *a.Welcome, nil
}

// Outdated reports whether the runner speaks only an earlier version of the protocol.
func (c *Client) Outdated() bool { return c.version < versions[0] }

// follow passes on the outbox until the attachment ends.
func (c *Client) follow() error {
	stream, err := c.session.OpenStream()
	if err != nil {
		return err
	}
	interrupt(c.link.ctx, stream)
	if err := writeFrame(stream, &request{Op: opOutbox}); err != nil {
		return err
	}
	go func() { c.link.end(c.sendAcks(stream)) }()
	for first, last := true, uint64(0); ; first = false {
		r, err := readItem(stream)
		if err != nil {
			return err
		}
		if err := r.Validate(); err != nil {
			return violation("%v", err)
		}
		if !first && r.Offset <= last {
			return violation("item %d after item %d", r.Offset, last)
		}
		last = r.Offset
		select {
		case c.items <- r:
		case <-c.link.ctx.Done():
			return nil
		}
	}
}

// sendAcks sends those that no call has carried within a moment. One that makes much room goes at
// once, since a command may be waiting for it.
func (c *Client) sendAcks(stream io.Writer) error {
	var lingered <-chan time.Time
	for sent := uint64(0); ; {
		select {
		case <-c.ackDue:
			if c.acked.Load() < max(sent, c.told.Load())+UsualOutputData {
				if lingered == nil {
					lingered = time.After(linger)
				}
				continue
			}
		case <-lingered:
			lingered = nil
		case <-c.link.ctx.Done():
			return nil
		}
		if acked := c.acked.Load(); acked > max(sent, c.told.Load()) {
			if err := writeFrame(stream, &request{Ack: acked}); err != nil {
				return err
			}
			sent = acked
		}
	}
}

// Outbox is the outbox, from the first item that is not acknowledged. It is closed when the
// attachment ends. Leaving it unread holds up no call.
func (c *Client) Outbox() <-chan OutboxItem { return c.items }

// Ack says that all items up to and including offset are delivered. It never blocks. Every
// later call sees it, but it may be lost if the attachment ends first.
func (c *Client) Ack(offset uint64) {
	for old := c.acked.Load(); old < offset && !c.acked.CompareAndSwap(old, offset); {
		old = c.acked.Load()
	}
	c.ackDue.Raise()
}

// Start returns once w is journaled and started. A key that is in the journal is not started
// again. After a [*Failure] or [ErrQuiesced] the work has not started; after any other error it
// may have.
func (c *Client) Start(ctx context.Context, w Work) error {
	if err := w.validate(); err != nil {
		return err
	}
	if c.version < 2 {
		if err := w.tooNew(); err != nil {
			return err
		}
	}
	_, err := c.call(ctx, request{Op: opStart, Work: &w})
	return err
}

// Cancel asks for work to stop, and does not wait for its end. An unknown or finished key is
// no error.
func (c *Client) Cancel(ctx context.Context, key string) error {
	_, err := c.call(ctx, request{Op: opCancel, Key: key})
	return err
}

// Retire is Cancel for a sandbox that is about to stop: a command gets the setup's grace period.
func (c *Client) Retire(ctx context.Context, key string) error {
	_, err := c.call(ctx, request{Op: opCancel, Key: key, Retire: true})
	return err
}

// Quiesce reports whether nothing runs and the whole outbox is acknowledged. If so, the runner
// takes no more work on this attachment.
func (c *Client) Quiesce(ctx context.Context) (bool, error) {
	r, err := c.call(ctx, request{Op: opQuiesce})
	return r.Quiesced, err
}

// Err is why the attachment ended, or nil while it lasts.
func (c *Client) Err() error { return context.Cause(c.link.ctx) }

// Close ends the attachment and closes its connection. Work goes on.
func (c *Client) Close() error {
	c.link.end(ErrClosed)
	<-c.link.closed
	return nil
}

func (c *Client) call(ctx context.Context, req request) (reply, error) {
	acked := c.acked.Load()
	x, err := c.open(ctx, req)
	if err != nil {
		return reply{}, err
	}
	defer x.close()
	r, err := x.receive()
	if err == nil {
		c.told.Store(acked)
	}
	return r, err
}

// exchange is one call's stream.
type exchange struct {
	client *Client
	stream *yamux.Stream
	// ctx ends with the caller's context, the attachment, or close.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// reading keeps release from taking bytes out of the middle of a reply.
	reading sync.Mutex
}

func (c *Client) open(ctx context.Context, req request) (*exchange, error) {
	req.Ack = c.acked.Load()
	frame, err := encodeFrame(&req)
	if err != nil {
		return nil, err
	}
	if len(frame)-4 > maxWorkFrame {
		return nil, Failf("too_large", "the work takes %d bytes, and the limit is %d", len(frame)-4, maxWorkFrame)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case c.streams <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-c.link.ctx.Done():
		return nil, c.Err()
	}
	stream, err := c.session.OpenStream()
	if err != nil {
		return nil, c.link.fail(err)
	}
	x := &exchange{client: c, stream: stream}
	x.ctx, x.cancel = context.WithCancelCause(c.link.ctx)
	stop := context.AfterFunc(ctx, func() { x.cancel(ctx.Err()) })
	context.AfterFunc(x.ctx, func() {
		stop()
		x.release()
	})
	if err := writeChunks(stream, frame); err != nil {
		defer x.close()
		return nil, x.explain(err)
	}
	return x, nil
}

func (x *exchange) close() { x.cancel(ErrClosed) }

// release interrupts the call and discards whatever else the runner sends. The stream counts
// as open until the runner closes it too, so a runner cannot pile up buffers in the worker.
func (x *exchange) release() {
	_ = x.stream.SetDeadline(time.Now())
	_ = x.stream.Close()
	x.reading.Lock()
	defer x.reading.Unlock()
	_ = x.stream.SetReadDeadline(time.Time{})
	defer interrupt(x.client.link.ctx, x.stream)()
	_, _ = io.Copy(io.Discard, x.stream)
	<-x.client.streams
}

func (x *exchange) read(b []byte) (int, error) {
	if !x.reading.TryLock() {
		return 0, ErrClosed
	}
	defer x.reading.Unlock()
	if err := x.ctx.Err(); err != nil {
		return 0, err
	}
	return x.stream.Read(b)
}

// explain turns a stream's error into its cause. One that has no cause on this side ends the
// attachment, since the runner never breaks off a call.
func (x *exchange) explain(err error) error {
	if x.ctx.Err() != nil {
		return context.Cause(x.ctx)
	}
	return x.client.link.fail(err)
}

func (x *exchange) receive() (reply, error) { return x.receiveInto(nil) }

func (x *exchange) receiveInto(buffer []byte) (reply, error) {
	var r reply
	err := readFrameInto(buffer, readerFunc(x.read), maxReplyFrame, &r)
	if err != nil {
		return reply{}, x.explain(err)
	}
	if err = r.Problem.err(); errors.Is(err, ErrViolation) || errors.Is(err, ErrFenced) {
		return reply{}, x.client.link.fail(err)
	} else if err != nil {
		return reply{}, err
	}
	return r, nil
}
