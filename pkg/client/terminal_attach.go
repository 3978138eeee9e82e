package client

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/lullwake/lullwake/internal/tunnel"
	"github.com/lullwake/lullwake/internal/tunnel/console"
)

// stayAttached replaces each tunnel that breaks. It returns nil once the program has ended or the
// runner has heard the client's last word.
func (t *Terminal) stayAttached(ctx context.Context, stream *tunnel.Stream, sink io.Writer, onConnection func(bool)) error {
	for {
		if t.converse(ctx, stream, sink) {
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		onConnection(false)
		// A sandbox that breaks each tunnel at once must not have the client spinning.
		time.Sleep(minRetryPause)
		request := t.request
		t.update(func() { request.Offset, request.Size = t.read, t.size })
		attempt, cancel := context.WithTimeout(ctx, console.Grace)
		var err error
		stream, err = t.session.openTunnel(attempt, tunnel.Request{Terminal: &request}, "")
		cancel()
		if err != nil {
			return err
		}
		onConnection(true)
	}
}

// converse uses a tunnel until it ends, and reports whether the terminal is over for this client.
func (t *Terminal) converse(ctx context.Context, stream *tunnel.Stream, sink io.Writer) (over bool) {
	defer context.AfterFunc(ctx, func() { stream.Abort(net.ErrClosed) })()
	spoken := make(chan struct{})
	go func() {
		defer close(spoken)
		t.speak(stream)
	}()
	err := t.listen(stream, sink)
	if err == nil {
		// The runner may now forget the terminal.
		t.update(func() { t.leave = console.Hangup })
		select {
		case <-spoken:
		case <-time.After(leavePatience):
		}
	}
	_ = stream.Close()
	t.update(func() {
		t.left = errors.Is(err, io.EOF) && t.leave != 0
		over = t.left || err == nil
	})
	<-spoken
	return over
}

// listen returns nil once the program has ended.
func (t *Terminal) listen(stream *tunnel.Stream, sink io.Writer) error {
	for {
		m, err := console.Read(stream)
		if err != nil {
			return err
		}
		switch m.Kind {
		case console.Data:
			// It fails only after Close or Detach. The tunnel must still be read to its end.
			_, _ = sink.Write(m.After(t.read))
			t.update(func() { t.read = max(t.read, m.End()) })
		case console.Ack:
			t.update(func() { t.input.Forget(m.Number) })
		case console.Exit:
			t.update(func() { t.exitCode = new(int(min(m.Number, 255))) })
			return nil
		}
	}
}

// speak sends whatever this tunnel has not yet carried, up to the last word.
func (t *Terminal) speak(stream *tunnel.Stream) {
	var typed, acked uint64
	var size tunnel.Size
	for {
		var m console.Message
		t.mu.Lock()
		for m.Kind == 0 && stream.Err() == nil {
			switch {
			case size != t.size:
				size = t.size
				m = console.Resized(size)
			case t.input.Clamp(typed) < t.input.End():
				m = t.input.From(typed)
				typed = m.End()
			case t.leave != 0:
				m.Kind = t.leave
			case acked < t.read:
				acked = t.read
				m = console.Message{Kind: console.Ack, Number: acked}
			default:
				t.changed.Wait()
			}
		}
		t.mu.Unlock()
		if m.Kind == 0 || console.Write(stream, m) != nil || m.Kind == console.Detach || m.Kind == console.Hangup {
			return
		}
	}
}
