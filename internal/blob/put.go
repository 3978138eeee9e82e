package blob

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// ChunkSize is the most that one message holds.
	ChunkSize = 256 << 10
	// window is how many chunks may await their acknowledgement.
	window = 8
)

// Put stores what content yields, in place of any object of that name. If it fails, it takes its
// chunks away again.
func (b Bucket) Put(ctx context.Context, name string, content io.Reader) (events.Object, error) {
	old, err := b.entry(ctx, name)
	if err != nil && !errors.Is(err, ErrNoObject) {
		return events.Object{}, err
	}
	replaces := err == nil
	// A publisher of its own forgets, when it is cleaned up, the acknowledgements that never came.
	js, _ := jetstream.New(b.Conn) // It fails only for a bad option.
	defer js.CleanupPublisher()
	w := &writer{Bucket: b, js: js, nuid: rand.Text(), closed: b.Conn.StatusChanged(nats.CLOSED)}
	defer b.Conn.RemoveStatusListener(w.closed)
	object, err := w.write(ctx, name, content)

	if err != nil {
		w.settle(ctx)
	}
	ctx, cancel := tidying(ctx)
	defer cancel()
	switch {
	case err != nil && !replaces:
		b.purge(ctx, b.entrySubject(name))
		fallthrough
	case err != nil:
		b.purge(ctx, b.chunkSubject(w.nuid))
	case replaces:
		b.purge(ctx, b.chunkSubject(old.NUID))
	}
	return object, err
}

// settle waits a while for the chunks on their way, which could otherwise be stored after a purge.
func (w *writer) settle(ctx context.Context) {
	ctx, cancel := tidying(ctx)
	defer cancel()
	for _, f := range w.flights {
		if w.Conn.IsConnected() {
			_ = w.await(ctx, f)
		}
	}
}

// writer stores one object's messages in order.
type writer struct {
	Bucket
	js      jetstream.JetStream
	nuid    string
	closed  chan nats.Status
	flights []*flight
}

// flight is a message that is not yet known to be stored.
type flight struct {
	msg *nats.Msg
	// ack is nil once the last attempt's outcome, err, is known.
	ack jetstream.PubAckFuture
	err error
}

func (w *writer) write(ctx context.Context, name string, content io.Reader) (events.Object, error) {
	// Half of the payload limit leaves room for headers.
	size := min(ChunkSize, w.Conn.MaxPayload()/2)
	info := jetstream.ObjectInfo{
		ObjectMeta: jetstream.ObjectMeta{Name: name, Opts: &jetstream.ObjectMetaOptions{ChunkSize: uint32(size)}},
		Bucket:     w.name(), NUID: w.nuid,
	}
	ahead := window - 1
	if w.Retry != nil {
		// A chunk that is sent again would land behind those that have followed it.
		ahead = 0
	}
	sum := sha256.New()
	for last := false; !last; {
		// Not io.ReadFull, whose ErrUnexpectedEOF would look like that of a cut stream.
		chunk := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
		n, err := chunk.ReadFrom(io.LimitReader(content, size))
		if err != nil {
			return events.Object{}, err
		}
		if last = n < size; n == 0 {
			break
		}
		sum.Write(chunk.Bytes())
		// The message id keeps a retried chunk from being stored twice.
		header := nats.Header{jetstream.MsgIDHeader: {w.nuid + "." + strconv.Itoa(int(info.Chunks))}}
		if err := w.send(ctx, ahead, &nats.Msg{Subject: w.chunkSubject(w.nuid), Header: header, Data: chunk.Bytes()}); err != nil {
			return events.Object{}, err
		}
		info.Chunks++
		info.Size += uint64(n)
	}
	info.Digest = jetstream.GetObjectDigestValue(sum)
	entry, _ := json.Marshal(info) // an ObjectInfo always encodes
	header := nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
	if err := w.send(ctx, 0, &nats.Msg{Subject: w.entrySubject(name), Header: header, Data: entry}); err != nil {
		return events.Object{}, err
	}
	return events.Object{Name: name, Size: int64(info.Size), SHA256: hex.EncodeToString(sum.Sum(nil))}, w.land(ctx, 0)
}

// send publishes msg once no more than ahead others are in flight.
func (w *writer) send(ctx context.Context, ahead int, msg *nats.Msg) error {
	if err := w.land(ctx, ahead); err != nil {
		return err
	}
	f := &flight{msg: msg}
	w.publish(f)
	w.flights = append(w.flights, f)
	return nil
}

// land waits until no more than left messages are in flight.
func (w *writer) land(ctx context.Context, left int) error {
	for ; len(w.flights) > left; w.flights = w.flights[1:] {
		f, again := w.flights[0], false
		err := w.request(ctx, f.msg.Subject, func(ctx context.Context) error {
			if again {
				w.publish(f)
			}
			again = true
			return w.await(ctx, f)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) publish(f *flight) {
	// The library's own repeats would not keep the order.
	f.ack, f.err = w.js.PublishMsgAsync(f.msg, jetstream.WithRetryAttempts(0))
}

func (w *writer) await(ctx context.Context, f *flight) error {
	if f.ack == nil {
		return f.err
	}
	select {
	case <-f.ack.Ok():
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
