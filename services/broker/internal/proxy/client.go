package proxy

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
)

// clientBody is a request's body, with the time that each read takes in the exchange's view.
type clientBody struct {
	io.ReadCloser
	x *exchange
}

func (b clientBody) Read(p []byte) (int, error) {
	b.x.reading.begin()
	defer b.x.reading.end()
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		b.x.bodyRead.Store(true)
	}
	return n, err
}

// clientWriter is the same for the answer.
type clientWriter struct {
	http.ResponseWriter
	x      *exchange
	header func(http.Header)
}

func (w clientWriter) WriteHeader(status int) {
	w.x.writing.begin()
	defer w.x.writing.end()
	header := w.Header()
	w.header(header)
	if status >= http.StatusOK {
		w.x.answered = true
		if _, ok := header["Content-Type"]; !ok {
			header["Content-Type"] = nil // or the server guesses one
		}
		if !w.x.bodyRead.Load() {
			// What is left of the body must not be taken for the next request.
			header.Set("Connection", "close")
		}
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w clientWriter) Write(p []byte) (int, error) {
	// An upload may rest while the answer flows.
	w.x.reading.prolong()
	w.x.writing.begin()
	defer w.x.writing.end()
	return w.ResponseWriter.Write(p)
}

func (w clientWriter) FlushError() error {
	w.x.writing.begin()
	defer w.x.writing.end()
	return w.x.control.Flush()
}

func (w clientWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := w.x.control.Hijack()
	w.x.answered = err == nil
	return conn, buffered, err
}
