package blob

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/checksum"
	"github.com/lullwake/lullwake/pkg/events"
)

// Put is [Writer.Put] for a new writer.
func (b Bucket) Put(ctx context.Context, name string, content io.Reader) (events.Object, error) {
	return b.NewWriter(name).Put(ctx, content)
}

// Writer stores one object, with several chunks in flight.
type Writer struct {
	Draft
	bucket     Bucket
	compresses atomic.Bool
	codec      codec
	// handover is set while chunks bypass the store, which only offered ones can.
	handover *handover
	offered  bool
	hasShare bool
	// overhearer is set while an announced one may wait for its reader.
	overhearer *receipts
	// fast says that the way to the reader is known to take large chunks.
	fast atomic.Bool

	js      jetstream.JetStream
	closed  chan nats.Status
	flights []*flight
	// flying counts the bytes of flights, and stored is the sequence of the last that has landed.
	flying int
	window window
	stored uint64
	spares spares
}

// flight is a message that is not yet known to be stored in its place.
type flight struct {
	msg   *nats.Msg
	sent  time.Time
	moved bool
	// ack is nil once the last attempt's outcome, a sequence or err, is known.
	ack      jetstream.PubAckFuture
	sequence uint64
	err      error
}

// NewWriter sends nothing.
func (b Bucket) NewWriter(name string) *Writer {
	return &Writer{Draft: Draft{Name: name, ID: rand.Text()}, bucket: b, spares: make(spares, 2)}
}

// Compress has chunks from now on compressed where that pays, after which only a [Reader] can read
// the object. It may be called during Put. If it is called before, the checksum is an XXH64.
func (w *Writer) Compress() { w.compresses.Store(true) }

// Put stores what content yields, in place of any object of that name. If it fails, it takes its
// chunks away again.
func (w *Writer) Put(ctx context.Context, content io.Reader) (events.Object, error) {
	b := w.bucket
	old, err := b.entry(ctx, w.Name)
	if err != nil && !errors.Is(err, ErrNoObject) {
		return events.Object{}, err
	}
	replaces := err == nil
	// A publisher of its own forgets, when it is cleaned up, the acknowledgements that never came.
	w.js, _ = jetstream.New(b.Conn) // It fails only for a bad option.
	defer w.js.CleanupPublisher()
	w.closed = b.Conn.StatusChanged(nats.CLOSED)
	defer b.Conn.RemoveStatusListener(w.closed)
	writing, done := context.WithCancel(ctx)
	defer done()
	w.hasShare = takeShare(writing)
	w.fast.Store(!w.offered)
	object, err := w.write(ctx, content)

	if err != nil {
		w.settle(ctx)
	}
	ctx, cancel := tidying(ctx)
	defer cancel()
	switch {
	case err != nil && !replaces:
		b.purge(ctx, b.entrySubject(w.Name))
		fallthrough
	case err != nil:
		b.purge(ctx, b.chunkSubject(w.ID))
	case replaces:
		b.purge(ctx, b.chunkSubject(old.NUID))
	}
	return object, err
}

// settle waits a while for the chunks on their way, which could otherwise be stored after a purge.
func (w *Writer) settle(ctx context.Context) {
	ctx, cancel := tidying(ctx)
	defer cancel()
	for _, f := range w.flights {
		if w.bucket.Conn.IsConnected() {
			_ = w.await(ctx, f)
		}
	}
}

func (w *Writer) write(ctx context.Context, content io.Reader) (events.Object, error) {
	info := jetstream.ObjectInfo{
		ObjectMeta: jetstream.ObjectMeta{Name: w.Name, Opts: &jetstream.ObjectMetaOptions{ChunkSize: uint32(w.chunkSize())}},
		Bucket:     w.bucket.name(), NUID: w.ID,
	}
	sum, standard := checksum.XXH64(), !w.compresses.Load()
	if standard {
		sum = checksum.SHA256()
	}
	err := inChunks(content, w.spares, w.chunkSize, func(chunk []byte) error {
		sum.Write(chunk)
		msg := &nats.Msg{Subject: w.bucket.chunkSubject(w.ID), Data: chunk, Header: nats.Header{indexHeader: {strconv.Itoa(int(info.Chunks))}}}
		w.keepInStep(ctx, int64(info.Chunks))
		info.Chunks++
		info.Size += uint64(len(chunk))
		return w.put(ctx, msg)
	})
	if err == nil && w.handover != nil && !w.handover.await(ctx, 0) {
		err = w.endHandover(ctx)
	}
	if err != nil {
		return events.Object{}, err
	}
	object := events.Object{Name: w.Name, Size: int64(info.Size)}
	if standard {
		object.SHA256, info.Digest = sum.Hex(), jetstream.GetObjectDigestValue(sum)
	} else {
		object.XXH64 = sum.Hex()
	}
	entry, _ := json.Marshal(info) // an ObjectInfo always encodes
	header := nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
	if err := w.send(ctx, 0, &nats.Msg{Subject: w.bucket.entrySubject(w.Name), Header: header, Data: entry}); err != nil {
		return events.Object{}, err
	}
	return object, w.land(ctx, 0)
}

func (w *Writer) chunkSize() int64 {
	size, limit := int64(smallChunk), w.bucket.Conn.MaxPayload()
	if !w.hasShare {
		size = leanChunk
	} else if w.fast.Load() {
		size = ChunkSize
	}
	return min(size, max(limit-headerRoom, limit/2))
}

func (w *Writer) put(ctx context.Context, chunk *nats.Msg) error {
	if w.handover != nil {
		if w.handover.pass(ctx, chunk) {
			w.fast.Store(w.handover.taken >= provenAfter)
			return nil
		}
		return w.endHandover(ctx)
	}
	if plain := chunk.Data; w.compresses.Load() && w.codec.compress(chunk) {
		w.spares.give(plain)
	}
	return w.send(ctx, int(w.window), chunk)
}

// send publishes msg, whose data it keeps, once it fits in flight among so many bytes, or is alone.
func (w *Writer) send(ctx context.Context, among int, msg *nats.Msg) error {
	if err := w.land(ctx, max(0, among-len(msg.Data))); err != nil {
		return err
	}
	f := &flight{msg: msg, sent: time.Now()}
	f.rename()
	w.publish(f)
	w.flights, w.flying = append(w.flights, f), w.flying+len(msg.Data)
	return nil
}

// rename gives the message a new id. One that is sent again under the same is stored only once.
func (f *flight) rename() { f.msg.Header.Set(jetstream.MsgIDHeader, rand.Text()) }

// land waits until no more than left bytes are in flight. Once one message has had to be sent
// again, it sees to all the others first.
func (w *Writer) land(ctx context.Context, left int) error {
	for troubled := false; w.flying > left || troubled && w.flying > 0; {
		f := w.flights[0]
		again := troubled
		err := w.bucket.request(ctx, f.msg.Subject, func(ctx context.Context) error {
			if again && w.isLost(ctx, f) {
				w.publish(f)
			}
			troubled, again = again, true
			return w.await(ctx, f)
		})
		if err != nil {
			return err
		}
		if f.sequence < w.stored {
			if f.moved {
				return errors.New("the object store was replaced meanwhile")
			}
			// It overtook one that was lost. Readers pass over it there.
			f.rename()
			f.moved, troubled = true, true
			continue
		}
		if w.hasShare {
			w.window.adjust(time.Since(f.sent))
			w.fast.Store(!w.offered && w.window >= ChunkSize)
		}
		w.flights[0], w.flights = nil, w.flights[1:]
		w.flying, w.stored = w.flying-len(f.msg.Data), f.sequence
		if f.msg.Header.Get(encodingHeader) == "" {
			w.spares.give(f.msg.Data)
		}
	}
	return nil
}

// isLost first lets a slow link deliver what it holds, which another copy would only queue behind.
func (w *Writer) isLost(ctx context.Context, f *flight) bool {
	if f.ack != nil {
		_ = w.bucket.Conn.FlushWithContext(ctx) // then the wait fails too
		storing, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if w.await(storing, f) == nil {
			return false
		}
	}
	return ctx.Err() == nil
}

func (w *Writer) publish(f *flight) {
	// The library's own repeats would not keep the order.
	f.ack, f.err = w.js.PublishMsgAsync(f.msg, jetstream.WithRetryAttempts(0))
}

func (w *Writer) await(ctx context.Context, f *flight) error {
	if f.ack == nil {
		return f.err
	}
	select {
	case ack := <-f.ack.Ok():
		f.sequence = ack.Sequence
	case f.err = <-f.ack.Err():
	case <-w.closed:
		f.err = nats.ErrConnectionClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	f.ack = nil
	return f.err
}

// Full reports whether a stream has refused a message for its cap on bytes. The server has one code
// for all failures to store, so this reads the description.
func Full(err error) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && refusal.Description == "maximum bytes exceeded"
}
