package limit

import (
	"errors"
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
		paced := &Writer{ResponseWriter: w, control: http.NewResponseController(w), usual: patience, patience: patience}
		defer paced.detach()
		if r.ContentLength != 0 {
			body := &pacedBody{ReadCloser: r.Body, w: paced, lingers: r.ProtoMajor == 1}
			if body.lingers {
				paced.awaitBody(0)
			}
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
	// Status is zero until the response has begun.
	Status  int
	control *http.ResponseController
	usual   time.Duration
	sent    int64

	mu       sync.Mutex
	patience time.Duration
	// reading says that the body has a deadline, and cut that no deadline is to be lifted.
	reading, cut bool
	// detached says that the handler has returned, so control must not be used. A proxy may go on reading.
	detached bool
}

// SetPatience changes the patience for what is left of the request, and for a read that is under way.
func (w *Writer) SetPatience(patience time.Duration) {
	w.change(func() {
		if w.patience = patience; w.reading {
			_ = w.control.SetReadDeadline(time.Now().Add(patience))
		}
	})
}

// Cut makes the request's reads and writes fail. It may be called at any time.
func (w *Writer) Cut() {
	w.change(func() {
		w.cut = true
		_ = errors.Join(w.control.SetReadDeadline(time.Unix(1, 0)), w.control.SetWriteDeadline(time.Unix(1, 0)))
	})
}

// change is for setting deadlines. That fails only on a connection that has gone, as its use does.
func (w *Writer) change(set func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.cut && !w.detached {
		set()
	}
}

// detach allows for what is still buffered, which is sent after the handler has returned.
func (w *Writer) detach() {
	w.change(func() {
		_ = w.control.SetWriteDeadline(time.Now().Add(w.usual))
		w.detached = true
	})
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
	for part := range slices.Chunk(p, w.writeSize()) {
		w.allow()
		n, err := w.ResponseWriter.Write(part)
		w.sent += int64(n)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// writeSize spares a download most of its system calls, where the client has been given time for so many
// strides, or so much has been sent that the kernel's buffer has grown, and makes room in larger steps anyway.
func (w *Writer) writeSize() int {
	const most, bulk = 8, 4 << 20
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.patience >= most*w.usual || w.sent >= bulk {
		return most * stride
	}
	return stride
}

func (w *Writer) FlushError() error {
	w.allow()
	defer w.rest()
	return w.control.Flush()
}

func (w *Writer) Flush() { _ = w.FlushError() }

func (w *Writer) allow() {
	w.change(func() { _ = w.control.SetWriteDeadline(time.Now().Add(w.patience)) })
}

// rest lifts the deadline, which over HTTP/2 would end the stream even between writes.
func (w *Writer) rest() {
	if w.Status == 0 {
		w.Status = http.StatusOK
	}
	w.change(func() { _ = w.control.SetWriteDeadline(time.Time{}) })
}

func (w *Writer) awaitBody(spent time.Duration) {
	w.change(func() {
		w.reading = true
		_ = w.control.SetReadDeadline(time.Now().Add(w.patience - spent))
	})
}

func (w *Writer) restBody() {
	w.change(func() {
		w.reading = false
		_ = w.control.SetReadDeadline(time.Time{})
	})
}

type pacedBody struct {
	io.ReadCloser
	w *Writer
	// got and spent are for the present stride.
	got   int
	spent time.Duration
	// lingers keeps the deadline between reads, for when HTTP/1 discards a body that nobody read.
	lingers bool
	err     error
}

func (b *pacedBody) Read(p []byte) (n int, err error) {
	// Past the body the server reads on to notice a hang-up, and a deadline would look like one.
	if b.err != nil {
		return 0, b.err
	}
	began := time.Now()
	b.w.awaitBody(b.spent)
	n, b.err = b.ReadCloser.Read(p)
	b.spent += time.Since(began)
	if b.got += n; b.got >= stride {
		b.got, b.spent = 0, 0
	}
	if !b.lingers || errors.Is(b.err, io.EOF) {
		b.w.restBody()
	}
	return n, b.err
}
