package task

import (
	"errors"
	"io"
	"sync/atomic"

	"github.com/lullwake/lullwake/internal/wire"
)

// sourceReader remembers why it failed, to tell a copy's two ends apart.
type sourceReader struct {
	io.Reader
	err atomic.Pointer[error]
}

func (r *sourceReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err.Store(&err)
	}
	return n, err
}

func (r *sourceReader) failure() error {
	if err := r.err.Load(); err != nil {
		return *err
	}
	return nil
}

// cappedReader fails past a limit, which a sandbox is not trusted to keep.
type cappedReader struct {
	io.Reader
	limit, read int64
}

func (r *cappedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if r.read += int64(n); r.read > r.limit {
		return 0, wire.Failf("too_large", "the content is over the limit of %d bytes", r.limit)
	}
	return n, err
}
