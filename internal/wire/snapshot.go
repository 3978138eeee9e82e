package wire

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/snapshot"
)

// The calls for snapshots. They take version 2.
const (
	opCapture = "capture"
	opRestore = "restore"
)

// The reasons for which a capture or a restore fails, besides those of files.
const (
	ReasonSnapshotStore   = "snapshot_store"
	ReasonSnapshotCorrupt = "snapshot_corrupt"
	// ReasonNotRunning answers a call for work that has ended.
	ReasonNotRunning = "not_running"
)

// Capture takes a snapshot of the workspace. As work, it waits for [Client.Capture].
type Capture struct {
	// Last first ends every process, with the setup's grace period. None starts until the next Hello.
	Last bool `json:"last,omitempty"`
	// Alone is Last that ends no process: if there is one, it fails as busy and changes nothing.
	Alone bool `json:"alone,omitempty"`
	// Patience is how long the store may keep the runner waiting at any one time. Zero is a minute.
	Patience time.Duration `json:"patience,omitempty"`
}

// Restore makes the workspace that of a snapshot, whole or not at all, and ends every process. As work,
// it waits for [Client.Restore].
type Restore struct {
	Root snapshot.ID `json:"root"`
	// Patience is as in Capture.
	Patience time.Duration `json:"patience,omitempty"`
}

// Store is the worker's store, as the runner sees it during one call. It is safe for concurrent use.
type Store interface {
	snapshot.Sink
	snapshot.Source
	Report(snapshot.Progress)
}

// Snapshots is the part of an [Attachment] that mirrors this file. Once a call's context has ended, its
// cause is a [*Failure] if the store failed, and anything else if the worker left.
type Snapshots interface {
	Capture(ctx context.Context, key string, c Capture, store Store) error
	Restore(ctx context.Context, key string, r Restore, store Store) error
}

var errNoSnapshots = Failf("unsupported", "this sandbox's runner is too old for snapshots; it gets that of its template at each wake")

// StoreFailure is the failure of work whose sink, source or snapshot gave err.
func StoreFailure(err error) *Failure {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f
	}
	switch {
	case errors.Is(err, snapshot.ErrMissing), errors.Is(err, snapshot.ErrCorrupt):
		return Failf(ReasonSnapshotCorrupt, "%v", err)
	case errors.Is(err, snapshot.ErrVersion):
		return Failf("unsupported", "%v", err)
	default:
		return Failf(ReasonSnapshotStore, "%v", err)
	}
}

// Capture has the runner send its workspace to sink, and returns the root that sink finished with.
// progress may be nil.
//
// key is that of Capture work that has started, whose outcome then tells the same as this call. If the
// call is cut, the work waits for another. With no key the runner journals nothing, and may be quiesced
// or frozen. An error of sink's is returned as a [*Failure] that also wraps it.
func (c *Client) Capture(ctx context.Context, key string, o Capture, sink snapshot.Sink, progress func(snapshot.Progress)) (root snapshot.ID, err error) {
	t, err := c.openTransfer(ctx, request{Op: opCapture, Work: &Work{Key: key, Capture: &o}}, progress)
	if err != nil {
		return root, err
	}
	finished := false
	err = t.run(func(p packet) error {
		switch ids := p.ids(); {
		case finished:
			return violation("a packet after the root")
		case p.kind == packetOffer && ids != nil:
			missing, err := sink.Missing(t.ctx, ids)
			t.answer(err, packetAnswer, appendFlags(nil, missing))
		case (p.kind == packetChunk || p.kind == packetPiece) && len(p.body) > len(root):
			if err := sink.Put(t.ctx, snapshot.Chunk{ID: snapshot.ID(p.body), Encoded: p.body[len(root):], Tree: p.kind == packetPiece}); err != nil {
				t.giveUp(err)
			}
		case p.kind == packetRoot && len(ids) == 1:
			root, finished = ids[0], true
			t.answer(sink.Finish(t.ctx, root), packetAnswer, nil)
		default:
			return p.unexpected()
		}
		return nil
	})
	if err == nil && !finished {
		err = c.link.fail(violation("a capture without a root"))
	}
	return root, err
}

// fetchesAtOnce lets a source look for the next chunks while the last are on their way.
const fetchesAtOnce = 4

// Restore has the runner take a snapshot from source. After a [*Failure] the workspace is as it was, and
// after any other error it is that or the snapshot's. The rest is as for [Client.Capture].
func (c *Client) Restore(ctx context.Context, key string, o Restore, source snapshot.Source, progress func(snapshot.Progress)) error {
	t, err := c.openTransfer(ctx, request{Op: opRestore, Work: &Work{Key: key, Restore: &o}}, progress)
	if err != nil {
		return err
	}
	var (
		fetching sync.WaitGroup
		turns    turns
		slots    = make(chan struct{}, fetchesAtOnce)
	)
	defer fetching.Wait()
	return t.run(func(p packet) error {
		ids := p.ids()
		if p.kind != packetWant || ids == nil {
			return p.unexpected()
		}
		select {
		case slots <- struct{}{}:
		case <-t.ctx.Done():
			return nil
		}
		turn := turns.next()
		fetching.Go(func() {
			defer func() { <-slots }()
			defer turn.end()
			t.answer(source.Fetch(t.ctx, ids, func(encoded []byte) error {
				if len(encoded) > snapshot.MaxEncoded {
					return fmt.Errorf("%w: a chunk takes %d bytes", snapshot.ErrCorrupt, len(encoded))
				}
				if err := turn.await(t.ctx); err != nil {
					return err
				}
				return t.write(packetChunk, encoded, false)
			}), packetNone, nil)
		})
		return nil
	})
}

// transfer is the worker's end of a capture or a restore.
type transfer struct {
	*exchange
	// ctx is for the store. It ends with the call, or once the store has failed.
	ctx      context.Context
	stop     context.CancelFunc
	progress func(snapshot.Progress)

	mu  sync.Mutex
	out *bufio.Writer
	// failure is the store's.
	failure error
}

func (c *Client) openTransfer(ctx context.Context, req request, progress func(snapshot.Progress)) (*transfer, error) {
	if c.version < 2 {
		return nil, errNoSnapshots
	}
	x, err := c.open(ctx, req)
	if err != nil {
		return nil, err
	}
	t := &transfer{exchange: x, progress: progress, out: bufio.NewWriterSize(x.stream, chunkSize)}
	t.ctx, t.stop = context.WithCancel(ctx)
	context.AfterFunc(x.ctx, t.stop)
	return t, nil
}

// run gives handle the runner's packets until its reply comes. handle's error ends the attachment.
func (t *transfer) run(handle func(packet) error) error {
	defer t.close()
	in := bufio.NewReaderSize(readerFunc(t.read), chunkSize)
	var p packet
	for {
		more, err := p.read(in)
		switch {
		case err != nil:
			return t.explain(err)
		case !more:
			return t.conclude(in)
		case p.kind == packetProgress:
			var progress snapshot.Progress
			if json.Unmarshal(p.body, &progress) != nil || min(progress.Files, progress.Size, progress.Moved) < 0 {
				err = p.unexpected()
			} else if t.progress != nil {
				t.progress(progress)
			}
		case t.ctx.Err() == nil:
			err = handle(p)
		}
		if err != nil {
			return t.client.link.fail(err)
		}
	}
}

func (t *transfer) conclude(in *bufio.Reader) error {
	var r reply
	if err := readFrame(in, maxReplyFrame, &r); err != nil {
		return t.explain(err)
	}
	t.close() // A fetch may be writing still.
	t.mu.Lock()
	defer t.mu.Unlock()
	switch err := r.Problem.err(); {
	case errors.Is(err, ErrViolation), errors.Is(err, ErrFenced):
		return t.client.link.fail(err)
	case t.failure != nil:
		return storeError{StoreFailure(t.failure), t.failure}
	default:
		return err
	}
}

// storeError is both what the runner was told and what the store said.
type storeError struct {
	told  *Failure
	cause error
}

func (e storeError) Error() string   { return e.cause.Error() }
func (e storeError) Unwrap() []error { return []error{e.told, e.cause} }

// write fails only once the call has ended, which run then explains.
func (t *transfer) write(kind byte, body []byte, flush bool) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if kind != packetNone {
		_, _ = t.out.Write(appendPacketHeader(t.out.AvailableBuffer(), kind, len(body)))
		_, err = t.out.Write(body)
	}
	if flush {
		err = t.out.Flush()
	}
	if err != nil {
		t.stop()
	}
	return err
}

// answer sends what the store has said, at once.
func (t *transfer) answer(err error, kind byte, body []byte) {
	if err != nil {
		t.giveUp(err)
		return
	}
	_ = t.write(kind, body, true)
}

// giveUp tells the runner why the store has failed. One that failed because the call was cut has not.
func (t *transfer) giveUp(err error) {
	t.mu.Lock()
	first := t.ctx.Err() == nil && t.exchange.ctx.Err() == nil
	if first {
		t.failure = err
		t.stop()
	}
	t.mu.Unlock()
	if first {
		text, _ := json.Marshal(problemOf(StoreFailure(err))) // It holds only strings.
		_ = t.write(packetProblem, text, true)
	}
}
