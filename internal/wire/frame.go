package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync"
)

// A frame is a length and that many bytes. These are a run of parts, each again a length and
// that many bytes: a message as JSON, then its bulk fields as they are. Lengths are 32 bits,
// big-endian.

// The largest frames.
const (
	// A greeting holds a Setup, and so a session's whole env.
	maxGreetingFrame = 2 << 20
	maxAnswerFrame   = 64 << 10
	maxWorkFrame     = 8 << 20
	maxItemFrame     = 1 << 20
	maxReplyFrame    = chunkSize + 32<<10
	// chunkSize is the most that is handed to yamux at once, so that streams take turns.
	chunkSize = 128 << 10
)

// bulkFields returns the fields of a message that travel beside its JSON, which leaves them out.
func bulkFields(message any) (fields []*[]byte) {
	switch m := message.(type) {
	case *request:
		if m.Work != nil && m.Work.Exec != nil {
			fields = append(fields, &m.Work.Exec.Stdin)
		}
		if m.Work != nil && m.Work.File != nil {
			fields = append(fields, &m.Work.File.Content)
		}
		if m.Work != nil && m.Work.Turn != nil {
			fields = append(fields, &m.Work.Turn.Event)
		}
		if m.Work != nil && m.Work.Steer != nil {
			fields = append(fields, &m.Work.Steer.Data)
		}
	case *reply:
		fields = append(fields, &m.Data)
	case *OutboxItem:
		if m.Output != nil {
			fields = append(fields, &m.Output.Data)
		}
		if m.Outcome != nil && m.Outcome.Command != nil {
			fields = append(fields, &m.Outcome.Command.StdoutTail, &m.Outcome.Command.StderrTail)
		}
		if m.Outcome != nil && m.Outcome.File != nil {
			fields = append(fields, &m.Outcome.File.Content)
		}
		if m.Outcome != nil && m.Outcome.Code != nil {
			fields = append(fields, &m.Outcome.Code.Results)
		}
		switch {
		case m.Outcome != nil:
			fields = append(fields, &m.Outcome.Reply)
		case m.Output == nil:
			fields = append(fields, &m.Event)
		}
	}
	return fields
}

func appendParts(b []byte, message any) ([]byte, error) {
	text, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	for _, part := range append([]*[]byte{&text}, bulkFields(message)...) {
		b = append(binary.BigEndian.AppendUint32(b, uint32(len(*part))), *part...)
	}
	return b, nil
}

func cutPart(b []byte) (part, rest []byte, ok bool) {
	if len(b) < 4 || uint64(binary.BigEndian.Uint32(b)) > uint64(len(b)-4) {
		return nil, nil, false
	}
	end := 4 + int(binary.BigEndian.Uint32(b))
	if end == 4 {
		return nil, b[end:], true
	}
	return b[4:end:end], b[end:], true
}

func parseParts(b []byte, message any) error {
	text, b, ok := cutPart(b)
	if !ok {
		return violation("a frame without a message")
	}
	if err := json.Unmarshal(text, message); err != nil {
		return violation("a malformed message: %.200q", err.Error())
	}
	for _, field := range bulkFields(message) {
		if *field, b, ok = cutPart(b); !ok {
			return violation("a frame that lacks a part")
		}
	}
	if len(b) > 0 {
		return violation("%d stray bytes in a frame", len(b))
	}
	return nil
}

// AppendOutboxItem appends r as it travels in a frame.
func AppendOutboxItem(b []byte, r OutboxItem) ([]byte, error) { return appendParts(b, &r) }

// DecodeOutboxItem reverses [AppendOutboxItem]. The item shares memory with b.
func DecodeOutboxItem(b []byte) (OutboxItem, error) {
	var r OutboxItem
	err := parseParts(b, &r)
	return r, err
}

func encodeFrame(message any) ([]byte, error) { return encodeFrameInto(make([]byte, 256), message) }

// encodeFrameInto writes over buffer, if that has room.
func encodeFrameInto(buffer []byte, message any) ([]byte, error) {
	b, err := appendParts(append(buffer[:0], 0, 0, 0, 0), message)
	if err != nil {
		return nil, err
	}
	binary.BigEndian.PutUint32(b, uint32(len(b)-4))
	return b, nil
}

func writeChunks(w io.Writer, b []byte) error {
	for chunk := range slices.Chunk(b, chunkSize) {
		if _, err := w.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}

var frameBuffers = sync.Pool{New: func() any { return new([]byte) }}

func writeFrame(w io.Writer, message any) (err error) {
	frame := frameBuffers.Get().(*[]byte)
	if *frame, err = encodeFrameInto(*frame, message); err == nil {
		err = writeChunks(w, *frame)
	}
	// After a failure, yamux may still be reading it.
	if err == nil {
		frameBuffers.Put(frame)
	}
	return err
}

func readFrame(r io.Reader, limit uint32, message any) error {
	return readFrameInto(nil, r, limit, message)
}

// readFrameInto has the message share memory with buffer, if that has room.
func readFrameInto(buffer []byte, r io.Reader, limit uint32, message any) error {
	return readFrameWith(func(size int) []byte { return slices.Grow(buffer[:0], size) }, r, limit, message)
}

// readItem borrows memory only once a large item has begun to come, since most streams are quiet.
func readItem(r io.Reader) (item OutboxItem, err error) {
	err = readFrameWith(func(size int) []byte {
		if size <= chunkSize {
			return make([]byte, size)
		}
		item.frame = frameBuffers.Get().(*[]byte)
		*item.frame = slices.Grow((*item.frame)[:0], size)
		return *item.frame
	}, r, maxItemFrame, &item)
	return item, err
}

func readFrameWith(room func(size int) []byte, r io.Reader, limit uint32, message any) error {
	var length [4]byte
	if err := readFull(r, length[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(length[:])
	if size > limit {
		return violation("a frame of %d bytes, where the limit is %d", size, limit)
	}
	b := room(int(size))[:size]
	if err := readFull(r, b); err != nil {
		return err
	}
	return parseParts(b, message)
}

// readFull never returns io.EOF: wherever a frame is awaited, the end of the stream is a fault.
func readFull(r io.Reader, b []byte) error {
	_, err := io.ReadFull(r, b)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func writeOpening(w io.Writer, message any) error {
	b, err := encodeFrame(message)
	if err != nil {
		return err
	}
	_, err = w.Write(append([]byte(magic), b...))
	return err
}

func readOpening(r io.Reader, message any) error {
	start := make([]byte, len(magic))
	if err := readFull(r, start); err != nil {
		return err
	}
	if string(start) != magic {
		return violation("the stream starts with %q, which is not the runner protocol", start)
	}
	if _, ok := message.(*greeting); ok {
		return readFrame(r, maxGreetingFrame, message)
	}
	return readFrame(r, maxAnswerFrame, message)
}
