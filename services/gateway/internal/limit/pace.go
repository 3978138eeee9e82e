package limit

import (
	"io"
	"net/http"
	"slices"
	"sync"
	"time"
)

// stride is how much a client must send or take within its patience.
const stride = 16 << 10

// Pace drops a client that keeps next waiting for longer than patience for one stride of a
// request or response. Time in which next has nothing to read or write does not count, so a quiet
// stream lasts.
func Pace(patience time.Duration, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		paced := &Writer{ResponseWriter: w, control: http.NewResponseController(w), patience: patience}
		// What is still buffered is sent after the handler has returned.
		defer paced.allow()
		if r.ContentLength != 0 {
			body := &pacedBody{ReadCloser: r.Body, control: paced.control, patience: patience, left: patience, lingers: r.ProtoMajor == 1}
			if body.lingers {
				body.setDeadline(time.Now().Add(patience))
			}
			defer body.detach()
			// The server goes on using its own request's body.
			r = r.WithContext(r.Context())
			r.Body = body
		}
		next.ServeHTTP(paced, r)
	})
}

// Writer is the response that [Pace] gives its handler.
type Writer struct {
	http.ResponseWriter
	control  *http.ResponseController
	patience time.Duration
	// Status is zero until the response has begun.
	Status int
}

// Unwrap lets a handler take over the connection.
func (w *Writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *Writer) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.Status = status
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *Writer) Write(p []byte) (written int, err error) {
	defer w.rest()
	for part := range slices.Chunk(p, stride) {
		w.allow()
		n, err := w.ResponseWriter.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (w *Writer) FlushError() error {
	w.allow()
	defer w.rest()
	return w.control.Flush()
}

func (w *Writer) Flush() { _ = w.FlushError() }

// A deadline cannot be set on a connection that has gone, where the write fails anyway.
func (w *Writer) allow() { _ = w.control.SetWriteDeadline(time.Now().Add(w.patience)) }

// rest lifts the deadline, which over HTTP/2 would end the stream even between writes.
func (w *Writer) rest() {
	if w.Status == 0 {
		w.Status = http.StatusOK
	}
	_ = w.control.SetWriteDeadline(time.Time{})
}

type pacedBody struct {
	io.ReadCloser
	patience, left time.Duration
	got            int
	// lingers keeps the deadline between reads, for when HTTP/1 discards a body that nobody read.
	lingers bool
	err     error

	// A proxy may go on reading once the handler has returned, when control must not be used.
	mu      sync.Mutex
	control *http.ResponseController
}

func (b *pacedBody) Read(p []byte) (n int, err error) {
	// Past the body the server reads on to notice a hang-up, and a deadline would look like one.
	if b.err != nil {
		return 0, b.err
	}
	began := time.Now()
	b.setDeadline(began.Add(b.left))
	n, b.err = b.ReadCloser.Read(p)
	b.left -= time.Since(began)
	if b.got += n; b.got >= stride {
		b.got, b.left = 0, b.patience
	}
	if !b.lingers {
		b.setDeadline(time.Time{})
	}
	return n, b.err
}

func (b *pacedBody) setDeadline(t time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.control != nil {
		_ = b.control.SetReadDeadline(t)
	}
}

func (b *pacedBody) detach() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.control = nil
}
