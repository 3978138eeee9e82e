package tunnel

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lullwake/lullwake/internal/await"
)

// A packet on a link is a stream's id, a length and a frame. A stream's first has an Order instead.
const (
	packetHeader = 4 + 4
	// opens is set in the id of a packet that holds an Order.
	opens    = 1 << 31
	maxOrder = 1 << 20
	// stallTimeout bounds a write to a peer that has stopped reading.
	stallTimeout = 30 * time.Second
)

// Link carries a session's streams over one connection between a worker and a runner. It ends
// when it has been silent, and so also when it has had no stream, for as long as a stream may be.
// It only labels their frames: each [Stream] has its own window and beats, which yamux would repeat.
type Link struct {
	conn io.ReadWriteCloser
	// ctx ends with the link, and end ends it. The first cause is kept.
	ctx context.Context
	end context.CancelCauseFunc
	// silent counts the beats since the last packet.
	silent atomic.Int32

	writeMu sync.Mutex
	out     []byte

	mu      sync.Mutex
	streams map[uint32]*Stream
	lastID  uint32
}

func newLink(ctx context.Context, conn io.ReadWriteCloser) *Link {
	l := &Link{conn: conn, streams: map[uint32]*Stream{}}
	l.ctx, l.end = context.WithCancelCause(ctx)
	go l.watch()
	return l
}

// DialLink starts the worker's end of a link, which trusts nothing that it receives. The link
// ends with ctx, and closes conn.
func DialLink(ctx context.Context, conn io.ReadWriteCloser) *Link {
	l := newLink(ctx, conn)
	l.out = []byte(Magic)
	go l.receive(frameHeader+wideData, nil)
	return l
}

// ServeLink is the runner's end of a link whose [Magic] has been read. It calls serve on a new
// goroutine for each stream, and returns why the link ended.
func ServeLink(ctx context.Context, conn io.ReadWriteCloser, serve func(*Stream, Order)) error {
	l := newLink(ctx, conn)
	l.receive(maxOrder, serve)
	return l.Err()
}

// Err says why the link has ended, or is nil.
func (l *Link) Err() error { return context.Cause(l.ctx) }

// Close ends the link and its streams.
func (l *Link) Close() { l.end(net.ErrClosed) }

// Open returns a stream that the runner has accepted.
func (l *Link) Open(ctx context.Context, order Order, onActivity func()) (*Stream, error) {
	order.Wide = true
	body, _ := json.Marshal(order) // an Order always encodes
	if len(body) > maxOrder {
		return nil, Errorf(Invalid, "the request has %d bytes with the session's env, and the limit is %d", len(body), maxOrder)
	}
	l.mu.Lock()
	l.lastID = (l.lastID + 1) % opens
	id := l.lastID
	l.mu.Unlock()
	s := l.add(id, Carrier{Opener: true, OnActivity: onActivity})
	_ = l.send(id|opens, body) // a failure ends the link, and with it the stream
	if err := s.AwaitAccept(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

func (l *Link) add(id uint32, carrier Carrier) *Stream {
	carrier.Send = func(frame []byte) error { return l.send(id, frame) }
	s := NewStream(carrier)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.streams[id] = s
	stop := context.AfterFunc(l.ctx, func() { s.Break(l.Err()) })
	context.AfterFunc(s.ctx, func() {
		stop()
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.streams, id)
	})
	return s
}

func (l *Link) send(id uint32, body []byte) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	packet := binary.BigEndian.AppendUint32(l.out, id)
	packet = append(binary.BigEndian.AppendUint32(packet, uint32(len(body))), body...)
	l.out = packet[:0]
	stalled := time.AfterFunc(stallTimeout, func() { l.end(errors.New("the other end of the link has stopped reading")) })
	defer stalled.Stop()
	if _, err := l.conn.Write(packet); err != nil {
		l.end(broke(err))
	}
	return l.Err()
}

// receive never waits for a stream's reader, so a slow one holds up no other.
func (l *Link) receive(limit uint32, serve func(*Stream, Order)) {
	in := bufio.NewReaderSize(l.conn, 4<<10)
	var header [packetHeader]byte
	var body []byte
	for l.ctx.Err() == nil {
		if _, err := io.ReadFull(in, header[:]); err != nil {
			l.end(broke(err))
			return
		}
		id, size := binary.BigEndian.Uint32(header[:]), binary.BigEndian.Uint32(header[4:])
		if size > limit {
			l.end(violation("a packet of %d bytes", size))
			return
		}
		body = slices.Grow(body[:0], int(size))[:size]
		if _, err := io.ReadFull(in, body); err != nil {
			l.end(broke(err))
			return
		}
		l.silent.Store(0)
		l.dispatch(id, body, serve)
	}
}

func (l *Link) dispatch(id uint32, body []byte, serve func(*Stream, Order)) {
	l.mu.Lock()
	s := l.streams[id&^opens]
	l.mu.Unlock()
	if id&opens == 0 {
		if s != nil {
			s.Deliver(body)
		}
		return
	}
	var order Order
	if serve == nil || s != nil || json.Unmarshal(body, &order) != nil {
		l.end(violation("it cannot open stream %d", id&^opens))
		return
	}
	go serve(l.add(id&^opens, Carrier{Wide: order.Wide}), order)
}

// watch counts ticks, as [Stream.beat] does.
func (l *Link) watch() {
	defer l.conn.Close()
	for range await.Ticks(l.ctx, BeatInterval) {
		if l.silent.Add(1) > silentBeats {
			l.end(errSilent)
		}
	}
}

func broke(err error) error {
	return fmt.Errorf("the connection between the worker and the sandbox ended: %w", err)
}
