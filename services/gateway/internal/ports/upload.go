package ports

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// An answered client may go on sending for drainTimeout, unless it pauses for drainPatience.
	drainTimeout  = 30 * time.Second
	drainPatience = time.Second
)

// upload is a request's body, which the app may answer without reading.
type upload struct {
	w http.ResponseWriter
	// pending says that the connection has some of the body still to come. Only HTTP/1 cares.
	pending   atomic.Bool
	abandoned atomic.Bool

	// mu is held for a read, which the transport may leave behind.
	mu   sync.Mutex
	body io.Reader
}

// newUpload lets the client rest for as long as the app may: a stream can be quiet, or a video paused.
func newUpload(w http.ResponseWriter, r *http.Request) *upload {
	u := &upload{w: w, body: r.Body}
	u.pending.Store(r.ContentLength != 0 && r.ProtoMajor == 1)
	u.setPatience(answerTimeout)
	return u
}

func (u *upload) setPatience(patience time.Duration) {
	if paced, ok := u.w.(interface{ SetPatience(time.Duration) }); ok {
		paced.SetPatience(patience)
	}
}

func (u *upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.abandoned.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := u.body.Read(p)
	if errors.Is(err, io.EOF) {
		u.pending.Store(false)
	}
	return n, err
}

// Close leaves the rest for drain.
func (u *upload) Close() error { return nil }

// answerBegins sees to it that what is left of the body is never taken for the next request.
func (u *upload) answerBegins(status int) {
	if status == http.StatusSwitchingProtocols {
		u.pending.Store(false)
	} else if u.pending.Load() {
		u.w.Header().Set("Connection", "close")
	}
}

// abandon ends the transport's use of the body.
func (u *upload) abandon() {
	if !u.abandoned.Swap(true) {
		u.setPatience(drainPatience)
	}
}

// drain takes the rest of the body. Closing on it would reset the connection, and a client that
// is still sending would get that and not the answer.
func (u *upload) drain() {
	if !u.pending.Load() {
		return
	}
	_ = http.NewResponseController(u.w).Flush() // If the client has gone, so has the body.
	u.abandon()
	u.mu.Lock()
	defer u.mu.Unlock()
	for end := time.Now().Add(drainTimeout); time.Now().Before(end); {
		if _, err := io.CopyN(io.Discard, u.body, 16<<10); err != nil {
			return
		}
	}
}
