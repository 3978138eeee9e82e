package store

import (
	"context"
	"errors"
	"io"
	"time"
)

// chunkReader joins the chunks of an object of a known size.
type chunkReader struct {
	next  func() ([]byte, error)
	chunk []byte
	left  int64
}

func (r *chunkReader) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	for len(r.chunk) == 0 {
		var err error
		if r.chunk, err = r.next(); err != nil {
			return 0, err
		}
	}
	n := copy(p[:min(int64(len(p)), r.left)], r.chunk)
	r.chunk, r.left = r.chunk[n:], r.left-int64(n)
	return n, nil
}

// pacedReader yields whole chunks, and now and then waits until the stream has grown by as many
// messages as it has yielded. Other writers can only make it wait less.
type pacedReader struct {
	content io.Reader
	// stored returns the stream's last sequence, and whether it has no room for another chunk.
	stored func() (end uint64, full bool, err error)
	done   <-chan struct{}

	chunks   uint64
	expected uint64
}

func (r *pacedReader) Read(p []byte) (int, error) {
	if r.chunks%(paceEvery/chunkSize) == 0 {
		if err := r.catchUp(); err != nil {
			return 0, err
		}
	}
	r.chunks++
	r.expected++
	// Not io.ReadFull, whose ErrUnexpectedEOF would look like that of a cut stream.
	n := 0
	for n < len(p) {
		more, err := r.content.Read(p[n:])
		if n += more; err != nil {
			return n, err
		}
	}
	return n, nil
}

func (r *pacedReader) catchUp() error {
	const interval = 5 * time.Millisecond
	for stalled := time.Now().Add(2 * requestTimeout); time.Now().Before(stalled); {
		end, full, err := r.stored()
		if err != nil || end >= r.expected {
			r.expected = end
			return err
		}
		if full {
			return errObjectsFull
		}
		select {
		case <-r.done:
			return context.Canceled
		case <-time.After(interval):
		}
	}
	return errors.New("the object store has stopped taking data")
}
