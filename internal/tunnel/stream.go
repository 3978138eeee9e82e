package tunnel

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
)

// Carrier is what a stream runs over. It may lose frames.
type Carrier struct {
	// Send is called for one frame at a time, and must not keep it.
	Send func(frame []byte) error
	// MaxFrame, if set, is the most that it takes.
	MaxFrame int
	// Wide is that of the [Request] that this end is to accept.
	Wide bool
	// Opener says that this end asked for the stream.
	Opener bool
	// Probes has an opener that is not answered beat all the same, for a carrier that then says
	// whether anyone listens.
	Probes bool
	// OnActivity, if set, hears of data and of a peer's [Stream.Hold]. It must not block.
	OnActivity func()
}

// Stream is a connection that delivers exactly what was written, or part of that and then an
// error. Only the peer's CloseWrite or Close gives [io.EOF]. It is safe for concurrent use.
type Stream struct {
	carrier Carrier
	// ctx ends with the stream, and end ends it. The first cause is kept.
	ctx   context.Context
	end   context.CancelCauseFunc
	holds atomic.Int32

	sendMu sync.Mutex
	sent   uint32

	// writeMu keeps a Write whole.
	writeMu     sync.Mutex
	writeClosed bool

	mu      sync.Mutex
	changed sync.Cond
	in      bytes.Buffer
	// credit is what may be sent, and owed what has been read and not yet credited to the peer.
	credit, owed                         int
	received                             uint32
	silent                               int
	answered, accepted, finished, closed bool
	// wide says that the peer takes large frames.
	wide            bool
	readBy, writeBy deadline
}

// NewStream returns a stream to which the carrier must [Stream.Deliver] the peer's frames.
func NewStream(carrier Carrier) *Stream {
	if carrier.OnActivity == nil {
		carrier.OnActivity = func() {}
	}
	s := &Stream{carrier: carrier, credit: Window, wide: carrier.Wide}
	s.changed.L = &s.mu
	s.ctx, s.end = context.WithCancelCause(context.Background())
	go s.beat()
	return s
}

// Context ends with the stream. What had arrived by then can still be read.
func (s *Stream) Context() context.Context { return s.ctx }

// Err says why the stream has ended, or is nil.
func (s *Stream) Err() error { return context.Cause(s.ctx) }

// Finished reports whether the peer has said that it sends no more, as one does that closes in good order.
func (s *Stream) Finished() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.finished
}

// Accept tells the opener that its request is granted. [Stream.Abort] refuses it.
func (s *Stream) Accept() { _ = s.emit(kindAccept, []byte{1}) } // a failure shows in the next call

// AwaitAccept waits for the answer to a request, and ends the stream if ctx ends first.
func (s *Stream) AwaitAccept(ctx context.Context) error {
	stop := context.AfterFunc(ctx, func() { s.Abort(Errorf(Broken, "the tunnel was not accepted in time")) })
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.accepted && s.ctx.Err() == nil {
		s.changed.Wait()
	}
	if !stop() {
		return ctx.Err()
	}
	if s.accepted {
		return nil
	}
	return s.Err()
}

// Hold makes the stream count as active, though nothing is sent, until release is called once.
func (s *Stream) Hold() (release func()) {
	s.holds.Add(1)
	return func() { s.holds.Add(-1) }
}

func (s *Stream) Read(b []byte) (int, error) {
	n, grant, err := s.read(b)
	if grant > 0 && s.ctx.Err() == nil {
		_ = s.emit(kindCredit, binary.BigEndian.AppendUint32(nil, uint32(grant))) // a failure shows in the next call
	}
	return n, err
}

func (s *Stream) read(b []byte) (n, grant int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; ; s.changed.Wait() {
		switch {
		case s.closed:
			return 0, 0, s.Err()
		case s.readBy.passed():
			return 0, 0, os.ErrDeadlineExceeded
		case s.in.Len() > 0:
			n, _ = s.in.Read(b)
			if s.owed += n; s.owed >= Window/4 {
				grant, s.owed = s.owed, 0
			}
			return n, grant, nil
		case s.finished:
			return 0, 0, io.EOF
		case s.ctx.Err() != nil:
			return 0, 0, s.Err()
		}
	}
}

func (s *Stream) Write(b []byte) (written int, err error) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if s.writeClosed {
		return 0, net.ErrClosed
	}
	for written < len(b) {
		n, err := s.reserve(len(b) - written)
		if err == nil {
			err = s.emit(kindData, b[written:written+n])
		}
		if err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

func (s *Stream) reserve(most int) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; ; s.changed.Wait() {
		switch {
		case s.ctx.Err() != nil:
			return 0, s.Err()
		case s.writeBy.passed():
			return 0, os.ErrDeadlineExceeded
		case s.credit > 0:
			n := min(most, s.credit, s.maxData())
			s.credit -= n
			return n, nil
		}
	}
}

func (s *Stream) maxData() int {
	switch {
	case !s.wide:
		return narrowData
	case s.carrier.MaxFrame > frameHeader:
		return min(wideData, s.carrier.MaxFrame-frameHeader)
	}
	return wideData
}

// CloseWrite gives the peer [io.EOF] after what has been written. Reading goes on.
func (s *Stream) CloseWrite() error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	return s.closeWrite()
}

func (s *Stream) closeWrite() error {
	if s.writeClosed || s.ctx.Err() != nil {
		return s.Err()
	}
	s.writeClosed = true
	return s.emit(kindFinish, nil)
}

// Close ends the stream. The peer reads what was written and then [io.EOF], or an error if this
// cuts a Write short.
func (s *Stream) Close() error {
	if s.writeMu.TryLock() {
		_ = s.closeWrite() // then it has ended already
		s.writeMu.Unlock()
	}
	s.Abort(net.ErrClosed)
	return nil
}

// Abort ends the stream. The peer reads what was written and then, unless CloseWrite came
// first, an [Error] made from cause.
func (s *Stream) Abort(cause error) {
	s.mu.Lock()
	open := s.ctx.Err() == nil
	s.end(cause)
	s.closed = true
	s.changed.Broadcast()
	s.mu.Unlock()
	if open {
		s.reset(cause)
	}
}

// Break ends a stream whose carrier has failed.
func (s *Stream) Break(cause error) { s.end(Errorf(Broken, "%v", cause)) }

func (s *Stream) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed.Broadcast()
}
