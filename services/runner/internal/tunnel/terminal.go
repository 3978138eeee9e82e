package tunnel

import (
	"bytes"
	"context"
	"io"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/tunnel"
	"github.com/lullwake/lullwake/internal/tunnel/console"
	"github.com/lullwake/lullwake/services/runner/internal/clock"
	"github.com/lullwake/lullwake/services/runner/internal/mask"
	"github.com/lullwake/lullwake/services/runner/internal/process"
	"github.com/lullwake/lullwake/services/runner/internal/pty"
)

const (
	maxTerminals = 16
	// hangupGrace is how long a program has to end after SIGHUP, and again after SIGTERM.
	hangupGrace = 2 * time.Second
)

var defaultShell = []string{"sh", "-c", `exec "$(command -v bash || echo sh)"`}

// terminal is a program on a pseudo-terminal. It outlives the tunnels that attach to it.
type terminal struct {
	// ctx ends when the terminal is hung up.
	ctx     context.Context
	end     context.CancelFunc
	master  pty.Master
	program *process.Process
	isShell bool
	mask    *mask.Stream
	clock   *clock.Clock

	mu      sync.Mutex
	changed sync.Cond
	// output has all from acked on, unless the terminal is left alone, and what went before as
	// far as there is room.
	output   console.Tail
	acked    uint64
	exitCode *int

	// holder is the client that the terminal waits for. It is empty while it is left alone.
	holder string
	keep   bool
	// stream is the holder's tunnel. While there is none, a timer runs, which stopWaiting stops.
	stream      *tunnel.Stream
	stopWaiting func()
	// input is what the holder has typed and the program has not yet been given.
	input *console.Tail
}

// find returns the terminal that a request names, starting it if need be.
func (s *Server) find(request *tunnel.Terminal) (*terminal, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, t := range s.terminals {
		if t.ctx.Err() != nil {
			delete(s.terminals, name)
		}
	}
	if t := s.terminals[request.Name]; t != nil {
		return t, nil
	}
	if request.Resume {
		return nil, tunnel.Errorf(tunnel.NoTerminal, "the sandbox has slept or restarted, or the client was away for over %s", console.Grace)
	}
	if len(s.terminals) >= maxTerminals && !s.evict() {
		return nil, tunnel.Errorf(tunnel.TooMany, "the session has %d terminals", maxTerminals)
	}
	t, err := s.start(request)
	if err != nil {
		return nil, tunnel.Errorf(tunnel.CannotStart, "%v", err)
	}
	s.terminals[request.Name] = t
	return t, nil
}

// evict makes room by dropping a terminal whose program ended while it was left alone.
func (s *Server) evict() bool {
	for name, t := range s.terminals {
		t.mu.Lock()
		spent := t.exitCode != nil && t.holder == ""
		t.mu.Unlock()
		if spent {
			t.end()
			delete(s.terminals, name)
			return true
		}
	}
	return false
}

func (s *Server) start(request *tunnel.Terminal) (*terminal, error) {
	master, tty, err := pty.Open()
	if err != nil {
		return nil, err
	}
	defer tty.Close()
	master.Resize(24, 80)
	master.Resize(request.Size.Rows, request.Size.Cols)
	t := &terminal{master: master, clock: s.host.Clock(), isShell: len(request.Argv) == 0, holder: request.Holder, input: &console.Tail{}}
	t.changed.L, t.mask = &t.mu, s.host.Secrets().NewStream()
	argv := request.Argv
	if t.isShell {
		argv = defaultShell
	}
	if t.program, err = s.host.StartTerminal(request.Name, argv, request.Env, request.Dir, tty); err != nil {
		_ = master.Close()
		return nil, err
	}
	t.ctx, t.end = context.WithCancel(s.ctx)
	go t.collectOutput()
	go t.feedInput()
	go t.hangUp(s.ctx)
	return t, nil
}

// update makes a change that others may be waiting for.
func (t *terminal) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	t.changed.Broadcast()
}

func (t *terminal) collectOutput() {
	go func() {
		<-t.program.Exited()
		_ = t.master.SetReadDeadline(time.Now())
	}()
	// Copying ends when nothing has the terminal open, the program ends, or it is hung up.
	_, _ = io.CopyBuffer(t, struct{ io.Reader }{t.master}, make([]byte, 16<<10))
	<-t.program.Exited()
	_, _ = io.CopyN(t, pty.Leftover{Master: t.master}, pty.MaxLeftover)
	exit, _ := t.program.Exit()
	t.update(func() { t.exitCode = &exit.Code })
}

// Write keeps output. It holds the program up rather than lose any that a holder has yet to get.
func (t *terminal) Write(b []byte) (int, error) {
	b = bytes.Clone(b)
	t.mask.Hide(b)
	t.update(func() {
		for t.holder != "" && t.output.End()+uint64(len(b)) > t.acked+console.MaxOutput && t.ctx.Err() == nil {
			t.changed.Wait()
		}
		t.output.Append(b)
		t.output.Forget(max(t.output.End(), console.MaxOutput) - console.MaxOutput)
	})
	return len(b), nil
}

func (t *terminal) feedInput() {
	for t.ctx.Err() == nil {
		var input *console.Tail
		var next console.Message
		t.update(func() {
			for t.input.Len() == 0 && t.ctx.Err() == nil {
				t.changed.Wait()
			}
			input, next = t.input, t.input.From(0)
		})
		_, _ = t.master.Write(next.Data) // fails only when nobody is left to read it
		t.update(func() { input.Forget(next.End()) })
	}
}

// hangUp ends the program as a closed window would, once the terminal has ended.
func (t *terminal) hangUp(runner context.Context) {
	<-t.ctx.Done()
	t.update(func() {})
	_ = t.master.Close()
	select {
	case <-t.program.Exited():
	case <-runner.Done():
	case <-time.After(hangupGrace):
		_ = t.program.Kill(runner, hangupGrace) // what cannot be killed goes with the pod
	}
}
