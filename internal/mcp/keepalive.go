package mcp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/lullwake/lullwake/internal/await"
)

const (
	// From this version of the protocol on, hanging up is how a client cancels. Before it, a client
	// cancels by a notification, and a lost connection means nothing.
	hangUpCancels = "2026-07-28"
	// linger is how long such a notification is awaited. The call's work goes on after that too.
	linger = defaultTimeout
)

// errUnwatched ends a call without cancelling its work.
var errUnwatched = errors.New("the client has gone")

// callContext returns the context for the calls in a request.
func callContext(r *http.Request) (context.Context, context.CancelFunc) {
	if r.Header.Get(versionHeader) >= hangUpCancels {
		return context.WithCancel(r.Context())
	}
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(r.Context()))
	stop := context.AfterFunc(r.Context(), func() {
		// Any other cause is the server's own, such as a token that was revoked.
		if cause := context.Cause(r.Context()); !errors.Is(cause, context.Canceled) {
			cancel(cause)
		}
		if await.Sleep(ctx, linger) {
			cancel(errUnwatched)
		}
	})
	return ctx, func() { stop(); cancel(nil) }
}

// An eventStream is a response into which comments can be put between the SDK's events, each of
// which is one Write.
type eventStream struct {
	http.ResponseWriter
	mu    sync.Mutex
	ended bool
}

// Write hides a failure, which the request's context reports too, so that the SDK ends no call for it.
func (s *eventStream) Write(p []byte) (int, error) {
	s.use(func() { _, _ = s.ResponseWriter.Write(p) })
	return len(p), nil
}

func (s *eventStream) Flush() {
	s.use(func() { _ = http.NewResponseController(s.ResponseWriter).Flush() })
}

// comment keeps a proxy from taking the response for dead. Clients ignore it.
func (s *eventStream) comment() {
	_, _ = io.WriteString(s, ": working\n\n")
	s.Flush()
}

func (s *eventStream) end() { s.use(func() { s.ended = true }) }

func (s *eventStream) use(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ended {
		f()
	}
}
