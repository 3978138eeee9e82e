package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

const (
	eventStream = "text/event-stream"
	// keepAlive is how often a stream gets a comment, for proxies and to find dead clients.
	keepAlive = 10 * time.Second
)

// eventWriter writes server-sent events. It is safe for concurrent use.
type eventWriter struct {
	mu    sync.Mutex
	w     io.Writer
	flush func() error
}

// send takes data of one line. An event without an id cannot be resumed from.
func (out *eventWriter) send(id string, data []byte) error {
	head := "data: "
	if id != "" {
		head = "id: " + id + "\n" + head
	}
	return out.write([]byte(head), data, []byte("\n\n"))
}

func (out *eventWriter) write(parts ...[]byte) error {
	out.mu.Lock()
	defer out.mu.Unlock()
	for _, part := range parts {
		if _, err := out.w.Write(part); err != nil {
			return err
		}
	}
	return out.flush()
}

// stream answers with the server-sent events that produce sends, after opening.
func (c *call) stream(opening string, produce func(*eventWriter) error) error {
	c.w.Header().Set("Content-Type", eventStream)
	c.w.Header().Set("X-Accel-Buffering", "no")
	if c.r.Method == http.MethodHead {
		return nil
	}
	return (&eventWriter{w: c.w, flush: http.NewResponseController(c.w).Flush}).run(opening, produce)
}

func (out *eventWriter) run(opening string, produce func(*eventWriter) error) error {
	if err := out.write([]byte(": open\n\n" + opening)); err != nil {
		return err
	}
	// A write that fails ends the request's context.
	defer repeat(keepAlive, func() { _ = out.write([]byte(":\n\n")) })()
	return produce(out)
}

// repeat calls do at each interval, until stop has returned.
func repeat(interval time.Duration, do func()) (stop func()) {
	stopping := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for ticks := time.Tick(interval); ; do() {
			select {
			case <-ticks:
			case <-stopping:
				return
			}
		}
	})
	return func() { close(stopping); running.Wait() }
}

// endOfLive ends a live stream cleanly. It has no whole to fall short of: the client connects again.
func endOfLive(c *call, cause error) error {
	if cause != nil && !errors.Is(cause, context.Canceled) {
		zerolog.Ctx(c.r.Context()).Info().Err(cause).Ctx(c.r.Context()).Func(c.describe).Msg("a stream has ended")
	}
	return nil
}
