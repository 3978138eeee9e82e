package wire

import (
	"io"
	"slices"
)

// Content whose size is not known travels as replies that have More set, and ends with one that has not.

// partWriter sends each write at once, and leaves the last reply to its caller.
type partWriter struct {
	stream io.Writer
	frame  []byte
}

func (w *partWriter) Write(b []byte) (int, error) {
	for part := range slices.Chunk(b, chunkSize) {
		w.frame, _ = encodeFrameInto(w.frame, &reply{More: true, Data: part}) // it always encodes
		if _, err := w.stream.Write(w.frame); err != nil {
			return 0, err
		}
	}
	return len(b), nil
}

// partReader returns io.EOF only after the last reply.
type partReader struct {
	receive func(buffer []byte) (reply, error)
	// fail ends the attachment.
	fail         func(error) error
	buffer, data []byte
	err          error
}

func newPartReader(receive func(buffer []byte) (reply, error), fail func(error) error) *partReader {
	return &partReader{receive: receive, fail: fail, buffer: make([]byte, maxReplyFrame)}
}

func (p *partReader) fill() {
	switch r, err := p.receive(p.buffer); {
	case err != nil:
		p.err = err
	case r.More != (len(r.Data) > 0):
		p.err = p.fail(violation("a malformed part of a transfer"))
	case r.More:
		p.data = r.Data
	default:
		p.err = io.EOF
	}
}

func (p *partReader) Read(b []byte) (int, error) {
	if len(p.data) == 0 && p.err == nil {
		p.fill()
	}
	if len(p.data) == 0 {
		return 0, p.err
	}
	n := copy(b, p.data)
	p.data = p.data[n:]
	return n, nil
}
