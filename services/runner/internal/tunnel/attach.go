package tunnel

import (
	"errors"
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/tunnel"
	"github.com/lullwake/lullwake/internal/tunnel/console"
)

// jobPoll is how often an attached terminal looks for a job in the foreground.
const jobPoll = 250 * time.Millisecond

var errTaken = tunnel.Errorf(tunnel.Taken, "another client has attached to it")

func (s *Server) serveTerminal(stream *tunnel.Stream, request *tunnel.Terminal) error {
	if err := s.host.AllowTerminal(); err != nil {
		return tunnel.Errorf(tunnel.Denied, "%v", err)
	}
	t, err := s.find(request)
	if err != nil {
		return err
	}
	offset, err := t.attach(stream, request)
	if err != nil {
		return err
	}
	defer t.detach(stream)
	t.master.Resize(request.Size.Rows, request.Size.Cols)
	stream.Accept()
	go t.speak(stream, offset)
	go t.holdForJobs(stream)
	if err := t.listen(stream); err != nil {
		return err
	}
	// If that cuts speak short, Close would not say that the client's last word was heard.
	return errors.Join(stream.CloseWrite(), stream.Close())
}

// attach makes stream the terminal's tunnel, and returns where its output is to start.
func (t *terminal) attach(stream *tunnel.Stream, request *tunnel.Terminal) (offset uint64, err error) {
	t.update(func() {
		if request.Holder != t.holder {
			if request.Resume {
				err = errTaken
				return
			}
			t.holder, t.input = request.Holder, &console.Tail{}
			t.output.BlankQueries()
		}
		if t.stream != nil {
			go t.stream.Abort(errTaken)
		}
		if t.stopWaiting != nil {
			t.stopWaiting()
		}
		offset = t.output.Clamp(request.Offset)
		t.stream, t.acked, t.keep = stream, offset, t.keep || request.Keep
	})
	return offset, err
}

// detach gives a holder whose tunnel has ended some time to come back.
func (t *terminal) detach(stream *tunnel.Stream) {
	t.update(func() {
		if t.stream != stream {
			return
		}
		if t.stream = nil; t.holder == "" || t.ctx.Err() != nil {
			return
		}
		t.stopWaiting = t.clock.AfterFunc(console.Grace, func() {
			t.update(func() {
				if t.stream == nil && t.keep {
					t.holder = ""
				} else if t.stream == nil {
					t.end()
				}
			})
		})
	})
}

// listen returns nil when the client has taken its leave.
func (t *terminal) listen(stream *tunnel.Stream) error {
	for {
		m, err := console.Read(stream)
		if err != nil {
			return err
		}
		t.update(func() {
			if err = errTaken; t.stream == stream {
				err = t.obey(m)
			}
		})
		if err != nil || m.Kind == console.Detach || m.Kind == console.Hangup {
			return err
		}
	}
}

func (t *terminal) obey(m console.Message) error {
	switch m.Kind {
	case console.Data:
		// After a broken tunnel the client repeats what it has no acknowledgement for.
		fresh := m.After(t.input.End())
		if m.Number > t.input.End() || t.input.Len()+len(fresh) > console.MaxInput {
			return fmt.Errorf("input at offset %d does not fit", m.Number)
		}
		t.input.Append(fresh)
	case console.Ack:
		t.acked = t.output.Clamp(max(t.acked, m.Number))
	case console.Resize:
		t.master.Resize(m.Size().Rows, m.Size().Cols)
	case console.Detach:
		t.holder, t.keep = "", true
	case console.Hangup:
		t.end()
	}
	return nil
}

// speak sends output from offset on, acknowledgements of input, and at last the exit code.
func (t *terminal) speak(stream *tunnel.Stream, offset uint64) {
	var acked uint64
	for {
		var m console.Message
		t.mu.Lock()
		// A program that the stopping runner kills has no exit code worth telling.
		for m.Kind == 0 && t.stream == stream && t.ctx.Err() == nil {
			switch {
			case acked < t.input.Start():
				acked = t.input.Start()
				m = console.Message{Kind: console.Ack, Number: acked}
			case offset < t.output.End():
				m = t.output.From(offset)
				offset = m.End()
			case t.exitCode != nil:
				m = console.Message{Kind: console.Exit, Number: uint64(*t.exitCode)}
			default:
				t.changed.Wait()
			}
		}
		t.mu.Unlock()
		if m.Kind == 0 || console.Write(stream, m) != nil || m.Kind == console.Exit {
			return
		}
	}
}

// holdForJobs keeps the session awake while the client watches a job that may be silent.
func (t *terminal) holdForJobs(stream *tunnel.Stream) {
	for stream.Err() == nil && t.clock.AwaitRunning(stream.Context()) {
		release := func() {}
		if _, exited := t.program.Exit(); !exited && (!t.isShell || t.master.RunsJob()) {
			release = stream.Hold()
		}
		time.Sleep(jobPoll)
		release()
	}
}
