package tunnel

import (
	"encoding/binary"
	"encoding/json"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/await"
)

const (
	// Window is how many bytes may be on their way to a reader, and so what a stream can hold. A
	// larger one speeds a download, but a keystroke has to queue behind it.
	Window = 256 << 10
	// A frame costs about the same whatever its size. The release before takes only narrow ones.
	narrowData = 32 << 10
	wideData   = 128 << 10

	// BeatInterval is how often each end shows that it is alive.
	BeatInterval = 750 * time.Millisecond
	// silentBeats is how many intervals may pass without a frame from the peer.
	silentBeats = 16
	// probeBeats is how many intervals a peer has to take up a request, before it is probed.
	probeBeats = 2
)

// A frame is its kind, its number among those of its direction, and a body.
const frameHeader = 1 + 4

const (
	// kindAccept has a body if its sender is wide.
	kindAccept byte = iota + 1
	kindData
	// kindCredit lets the peer send as many more bytes as its body says.
	kindCredit
	// kindFinish says that the data is complete.
	kindFinish
	// kindReset ends both directions. Its body is an Error.
	kindReset
	// A beat also exposes the loss of the frame before it. A busy one counts as activity.
	kindBeat
	kindBusy
)

// A buffer has room for the largest frame. They are shared, so that a quiet stream holds none.
type buffer [frameHeader + wideData]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

var errSilent = Errorf(Broken, "the other end of the tunnel has gone silent")

// emit sends a frame, and ends the stream if it cannot.
func (s *Stream) emit(kind byte, body []byte) error {
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	room := buffers.Get().(*buffer)
	defer buffers.Put(room)
	frame := binary.BigEndian.AppendUint32(append(room[:0], kind), s.sent)
	s.sent++
	if err := s.carrier.Send(append(frame, body...)); err != nil {
		s.end(Errorf(Broken, "the tunnel broke: %v", err))
		return s.Err()
	}
	return nil
}

// Deliver takes a frame from the carrier. It never blocks, and does not keep frame.
func (s *Stream) Deliver(frame []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	if err := s.take(frame); err != nil {
		s.end(err)
		go s.reset(err)
	}
	s.changed.Broadcast()
}

func (s *Stream) take(frame []byte) error {
	if len(frame) < frameHeader {
		return violation("a frame of %d bytes", len(frame))
	}
	if binary.BigEndian.Uint32(frame[1:]) != s.received {
		return Errorf(Broken, "a message of the tunnel was lost")
	}
	s.received++
	s.silent, s.answered = 0, true
	switch kind, body := frame[0], frame[frameHeader:]; {
	case kind == kindAccept:
		s.accepted, s.wide = true, len(body) > 0
	case kind == kindData && !s.finished && s.in.Len()+s.owed+len(body) <= Window:
		s.in.Write(body)
		s.carrier.OnActivity()
	case kind == kindCredit && len(body) == 4 && binary.BigEndian.Uint32(body) <= uint32(Window-s.credit):
		s.credit += int(binary.BigEndian.Uint32(body))
	case kind == kindFinish:
		s.finished = true
	case kind == kindReset:
		var e Error
		if json.Unmarshal(body, &e) != nil {
			return violation("a reset with no cause")
		}
		s.end(Errorf(e.Code, "%s", e.Message))
	case kind == kindBusy:
		s.carrier.OnActivity()
	case kind != kindBeat:
		return violation("a frame of kind %d and %d bytes", kind, len(body))
	}
	return nil
}

func (s *Stream) reset(cause error) {
	body, _ := json.Marshal(Errorf(CodeOf(cause), "%v", cause)) // an Error always encodes
	_ = s.emit(kindReset, body)                                 // failing that, the peer hears silence
}

// beat counts ticks rather than reading the clock, so that time in which this process did not
// run is not held against the peer.
func (s *Stream) beat() {
	defer s.wake()
	for range await.Ticks(s.ctx, BeatInterval) {
		s.mu.Lock()
		s.silent++
		silent, answered := s.silent, s.answered
		s.mu.Unlock()
		switch {
		case silent > silentBeats:
			s.Abort(errSilent)
		case s.carrier.Opener && !answered && (!s.carrier.Probes || silent < probeBeats):
			// The peer may not be listening yet.
		case s.holds.Load() > 0:
			_ = s.emit(kindBusy, nil)
		default:
			_ = s.emit(kindBeat, nil)
		}
	}
}
