package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/leader"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// followPatience is how long a draft may stand still before it is taken for abandoned.
	followPatience = 30 * time.Second
	shortestPause  = 2 * time.Millisecond
	longestPause   = 250 * time.Millisecond
)

// Reader joins an object's chunks, and fails when it runs out of them. The checksum is for the
// receiver to check.
type Reader struct {
	ctx    context.Context
	bucket Bucket
	// handed has the chunks that bypass the store, until it is nil or handing ends.
	handed     *nats.Subscription
	handing    context.Context
	endHanding context.CancelFunc
	// receipts is the subject on which chunks are confirmed, if they are.
	receipts string
	// ear is nil unless the reader overhears.
	ear *ear
	// batches is nil once it has failed, and then the leader is asked for each chunk.
	batches *batches
	next    leader.Query
	index   int
	codec   codec
	unread  []byte
	read    int64
	// size is known once ended is closed.
	size  int64
	ended chan struct{}
}

// Open reads an object while ctx lasts, and holds a subscription until that ends.
func (b Bucket) Open(ctx context.Context, object events.Object) (*Reader, error) {
	info, err := b.entry(ctx, object.Name)
	if err != nil {
		return nil, err
	}
	if int64(info.Size) != object.Size {
		return nil, fmt.Errorf("%w: the one in %s has %d bytes, not %d", ErrNoObject, b.name(), info.Size, object.Size)
	}
	r, err := b.Follow(ctx, Draft{Name: object.Name, ID: info.NUID})
	if err == nil {
		r.EndAt(object.Size)
	}
	return r, err
}

// Follow is Open for an object that is still being put. It waits for more until [Reader.EndAt].
func (b Bucket) Follow(ctx context.Context, draft Draft) (*Reader, error) {
	if !isID(draft.ID) {
		return nil, fmt.Errorf("%w: the draft names no chunks", ErrNoObject)
	}
	batches, err := b.newBatches(draft.ID)
	if err != nil {
		return nil, err
	}
	batches.hasShare = takeShare(ctx)
	context.AfterFunc(ctx, batches.close)
	return &Reader{ctx: ctx, bucket: b, batches: batches, next: leader.Query{From: 1, Next: b.chunkSubject(draft.ID)}, ended: make(chan struct{})}, nil
}

// EndAt says that the object is stored, and its size. It may be called once, during a Read too.
func (r *Reader) EndAt(size int64) {
	r.size = size
	close(r.ended)
	if r.endHanding != nil {
		// The writer has stored whatever was not confirmed.
		r.endHanding()
	}
}

func (r *Reader) isWhole() bool {
	select {
	case <-r.ended:
		return true
	default:
		return false
	}
}

func (r *Reader) Read(p []byte) (int, error) {
	for moved := time.Now(); len(r.unread) == 0; {
		whole := r.isWhole()
		if whole && r.read >= r.size {
			return 0, io.EOF
		}
		chunk, err := r.nextChunk(whole)
		switch {
		case err != nil:
		case chunk != nil:
			err = r.accept(chunk)
		case whole:
			err = fmt.Errorf("%w: part of it is missing from %s", ErrNoObject, r.bucket.name())
		default:
			err = r.pause(time.Since(moved))
		}
		if err != nil {
			return 0, err
		}
	}
	if r.isWhole() {
		if p = p[:max(0, min(int64(len(p)), r.size-r.read))]; r.read >= r.size {
			return 0, io.EOF
		}
	}
	n := copy(p, r.unread)
	r.unread, r.read = r.unread[n:], r.read+int64(n)
	return n, nil
}

// nextChunk returns nil if there is none. If there should be one, the leader has the last word.
func (r *Reader) nextChunk(due bool) (*nats.Msg, error) {
	if r.handed != nil {
		if chunk := r.nextHanded(); chunk != nil {
			return chunk, nil
		}
	}
	if chunk := r.ear.take(r.ctx, r.index, r.ended); chunk != nil {
		// Its sequence is not known, but each chunk takes up at least one.
		r.next.From++
		return chunk, nil
	}
	if r.batches != nil {
		r.batches.wanted = r.next.From
		switch chunk, err := r.batches.take(r.ctx); {
		case chunk != nil:
			sequence, _ := leader.Number(chunk, jetstream.SequenceHeader)
			r.next.From = max(r.next.From, sequence+1)
			return chunk, nil
		case err != nil:
			r.batches.close()
			r.batches = nil
		case !due:
			return nil, nil
		}
	}
	stored, err := r.bucket.get(r.ctx, r.next)
	if stored == nil {
		return nil, err
	}
	r.next.From = stored.Sequence + 1
	return &nats.Msg{Header: stored.Header, Data: stored.Data}, nil
}

func (r *Reader) accept(chunk *nats.Msg) (err error) {
	if index := chunk.Header.Get(indexHeader); index == "" || index == strconv.Itoa(r.index) {
		if r.index++; r.ear != nil {
			r.confirm(r.index)
		}
		r.unread, err = r.codec.expand(chunk)
	}
	return err
}

func (r *Reader) confirm(taken int) { sendReceipt(r.bucket.Conn, r.receipts, taken) }

// pause waits for a writer that has been silent for a time.
func (r *Reader) pause(silent time.Duration) error {
	if silent > followPatience {
		return errors.New("the object is no longer being put")
	}
	select {
	case <-time.After(min(max(silent/2, shortestPause), longestPause)):
	case <-r.ended:
	case <-r.ctx.Done():
	}
	return r.ctx.Err()
}
