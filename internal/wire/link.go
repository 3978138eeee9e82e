package wire

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/lullwake/lullwake/internal/await"
)

const (
	heartbeatInterval = time.Second
	// silentBeats is how many intervals may pass without a byte from the peer.
	silentBeats = 10
	// stallTimeout bounds the wait for a peer that is alive but does not do its part.
	stallTimeout = 30 * time.Second
	// linger is how long what nobody is waiting for may wait to go with something else. Each write
	// wakes the peer, and perhaps crosses the API server, the kubelet and the container runtime.
	linger = 250 * time.Millisecond
	// shortLinger is for the window of a new stream, which a large request does wait for.
	shortLinger = 20 * time.Millisecond
	// replyLinger is for the reply to [Work.Patient] work, which would take a core from its first moments.
	replyLinger = 2 * time.Millisecond

	streamWindow = 1 << 20
	// maxStreams is how many streams a worker has open at once.
	maxStreams = 128
)

// The parts of the yamux frame header that a link looks at.
const (
	headerSize = 12
	typeData   = 0
	typeWindow = 1
	typePing   = 2
	typeGoAway = 3
	flagSYN    = 1
	flagACK    = 2
	flagFIN    = 4
	// goAwayFenced is this protocol's own code for a go-away frame.
	goAwayFenced = 100
)

type header [headerSize]byte

func (h *header) kind() byte     { return h[1] }
func (h *header) opens() bool    { return h[3]&flagSYN != 0 }
func (h *header) closes() bool   { return h[3] == flagFIN }
func (h *header) flagged() bool  { return h[3] != 0 }
func (h *header) stream() uint32 { return binary.BigEndian.Uint32(h[4:]) }
func (h *header) length() uint32 { return binary.BigEndian.Uint32(h[8:]) }

var (
	// heartbeat answers a ping that nobody sent, which yamux ignores. Real pings are refused,
	// because yamux starts a goroutine for each.
	heartbeat    = header{1: typePing, 3: flagACK}
	fencedNotice = header{1: typeGoAway, 11: goAwayFenced}
)

// link is the connection under yamux. It notices a dead peer, screens incoming frames, and
// remembers why the attachment ended.
type link struct {
	// ctx ends with the attachment, and end ends it. The first cause is kept.
	ctx context.Context
	end context.CancelCauseFunc

	conn   io.ReadWriteCloser
	closed chan struct{}
	// silent counts the heartbeats since the peer's last byte, and patience is how many it may.
	silent, patience atomic.Int64

	in        *bufio.Reader
	frame     bytes.Buffer // what yamux has yet to read
	isWorker  bool
	writeLock sync.Mutex
	// out is the frame that yamux is writing, and held are those that linger.
	out, held []byte
	flush     *time.Timer
	// patient is the stream, if any, whose next data may linger.
	patient atomic.Uint32
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(b []byte) (int, error) { return f(b) }

func newLink(parent context.Context, conn io.ReadWriteCloser, isWorker bool) *link {
	l := &link{conn: conn, isWorker: isWorker, closed: make(chan struct{})}
	l.ctx, l.end = context.WithCancelCause(parent)
	l.in = bufio.NewReaderSize(readerFunc(l.receive), 32<<10)
	context.AfterFunc(l.ctx, func() {
		_ = conn.Close()
		close(l.closed)
	})
	l.patience.Store(silentBeats)
	go l.watch()
	return l
}

// fail ends the attachment and returns the first cause.
func (l *link) fail(err error) error {
	l.end(err)
	return context.Cause(l.ctx)
}

func (l *link) receive(b []byte) (int, error) {
	n, err := l.conn.Read(b)
	if n > 0 {
		l.silent.Store(0)
	}
	return n, err
}

// watch ends the attachment once the peer has been silent for too long. It counts ticks rather
// than reading the clock, so that time in which this process did not run is not held against the peer.
func (l *link) watch() {
	for ticks := time.Tick(heartbeatInterval); l.silent.Add(1) <= l.patience.Load(); {
		select {
		case <-l.ctx.Done():
			return
		case <-ticks:
		}
	}
	l.end(ErrSilent)
}

func (l *link) beat() {
	for ticks := time.Tick(heartbeatInterval); ; {
		select {
		case <-l.ctx.Done():
			return
		case <-ticks:
			_ = l.send(heartbeat[:])
		}
	}
}

// multiplex starts yamux and the heartbeat, once the version is settled.
func (l *link) multiplex() (*yamux.Session, error) {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive = false
	config.ConnectionWriteTimeout = stallTimeout
	config.StreamCloseTimeout = stallTimeout
	config.MaxStreamWindowSize = streamWindow
	config.LogOutput = io.Discard
	start := yamux.Server
	if l.isWorker {
		start = yamux.Client
	}
	session, err := start(l, config)
	if err != nil {
		return nil, l.fail(err)
	}
	go l.beat()
	return session, nil
}

// Read passes on the peer's frames, each only once it is whole: yamux reads a body with its
// stream locked, so a peer that dripped one could hold a call past its deadline.
func (l *link) Read(b []byte) (int, error) {
	if l.frame.Len() == 0 {
		if err := l.nextFrame(); err != nil {
			// yamux's timer for a closed stream keeps an ended link for stallTimeout, which needs no buffers.
			l.in, l.frame = bufio.NewReaderSize(readerFunc(l.receive), 0), bytes.Buffer{}
			return 0, l.fail(err)
		}
	}
	return l.frame.Read(b)
}

func (l *link) nextFrame() error {
	var h header
	if _, err := io.ReadFull(l.in, h[:]); err != nil {
		return broken(err)
	}
	var size uint32
	if h.kind() == typeData {
		size = h.length()
	}
	switch {
	case h == fencedNotice:
		return ErrFenced
	case h.opens() && h.kind() == typePing:
		return violation("a ping")
	case h.opens() && l.isWorker:
		return violation("the runner opened a stream")
	case size > streamWindow:
		return violation("%d bytes at once, which is more than the window", size)
	}
	l.frame.Reset()
	l.frame.Write(h[:])
	if _, err := io.CopyN(&l.frame, l.in, int64(size)); err != nil {
		l.frame.Reset()
		return broken(err)
	}
	return nil
}

// Write joins a header to its body, which yamux writes apart. That halves the messages on a
// WebSocket, and lets a heartbeat go between any two writes.
func (l *link) Write(b []byte) (_ int, err error) {
	l.out = append(l.out, b...)
	switch h := (*header)(l.out); {
	case h.kind() == typeData && len(l.out) < headerSize+int(h.length()):
		return len(b), nil
	case h.kind() == typeWindow && h.flagged():
		// It opens, accepts or closes a stream, and data usually follows.
		l.hold(l.out, shortLinger)
	case h.kind() == typeData && l.patient.CompareAndSwap(h.stream(), 0):
		l.hold(l.out, replyLinger)
	default:
		err = l.send(l.out)
	}
	l.out = l.out[:0]
	return len(b), err
}

func (l *link) hold(frame []byte, wait time.Duration) {
	l.writeLock.Lock()
	defer l.writeLock.Unlock()
	if len(l.held) == 0 {
		l.flush = time.AfterFunc(linger, func() { _ = l.send(nil) }) // a failure ends the link
	}
	if l.held = append(l.held, frame...); !(*header)(frame).closes() {
		l.flush.Reset(wait)
	}
}

// send writes what is held, and then frame.
func (l *link) send(frame []byte) error {
	l.writeLock.Lock()
	defer l.writeLock.Unlock()
	if len(l.held) > 0 {
		frame, l.held = append(l.held, frame...), nil
		l.flush.Stop()
	}
	if len(frame) == 0 {
		return nil
	}
	if _, err := l.conn.Write(frame); err != nil {
		// The peer's last words may be waiting to be read, and they are the better cause.
		await.Sleep(l.ctx, heartbeatInterval)
		return l.fail(broken(err))
	}
	return nil
}

// Close is how yamux gives up, which it does by itself only if the peer misbehaves.
func (l *link) Close() error {
	l.end(violation("a bad or missing multiplexer frame"))
	return nil
}

// broken describes a connection's failure without wrapping io.EOF, which a caller could take
// for the end of a download.
func broken(err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("the connection broke: %w", err)
}

// interrupt makes a stream's blocked reads and writes return once ctx ends.
func interrupt(ctx context.Context, stream *yamux.Stream) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = stream.SetDeadline(time.Now()) })
}
