package harness

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// maxResponse bounds a response with its headers and framing.
const maxResponse = 8 * wire.MaxReply

// response is an answer, or why there is none. body has one byte more than a reply may, if it can.
type response struct {
	status int
	body   []byte
	err    error
}

// exchange sends one event on conn, and closes it after the answer. It does without an
// [http.Client], which may send a request again, or follow a redirect, or use a proxy.
func exchange(conn net.Conn, method, path string, header http.Header, event []byte) <-chan response {
	target, err := url.ParseRequestURI(path)
	if err != nil {
		target = &url.URL{Path: path}
	}
	request := &http.Request{
		Method: method, URL: target, Host: conn.RemoteAddr().String(), Close: true,
		Header:        http.Header{"Content-Type": {events.ContentType}, "User-Agent": {"lullwake-runner"}},
		Body:          io.NopCloser(bytes.NewReader(event)),
		ContentLength: int64(len(event)),
	}
	for name, values := range header {
		request.Header[name] = values
	}
	answered := make(chan response, 1)
	// A server may answer before it has read the event.
	go func() {
		written := make(chan struct{})
		go func() {
			_ = request.Write(conn) // If this fails, so does the read.
			close(written)
		}()
		answered <- readResponse(conn)
		_ = conn.SetWriteDeadline(time.Now().Add(lingerTime))
		<-written
		_ = conn.Close()
	}()
	return answered
}

func readResponse(conn io.Reader) response {
	in := bufio.NewReader(io.LimitReader(conn, maxResponse))
	for {
		r, err := http.ReadResponse(in, nil) //nolint:bodyclose // That would drain it; the connection is closed instead.
		switch {
		case err != nil:
			return response{err: err}
		case r.StatusCode == http.StatusAccepted:
			return response{status: r.StatusCode}
		case r.StatusCode >= http.StatusOK:
			body, err := io.ReadAll(io.LimitReader(r.Body, wire.MaxReply+1))
			return response{status: r.StatusCode, body: body, err: err}
		}
	}
}
