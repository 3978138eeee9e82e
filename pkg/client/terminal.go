package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/tunnel"
	"github.com/lullwake/lullwake/internal/tunnel/console"
	"github.com/lullwake/lullwake/pkg/events"
)

// Why a [Terminal] does not start, or ends before its program does. Test for them with [errors.Is].
var (
	// ErrTerminalNotStarted means that the program or its working folder is missing or unusable.
	ErrTerminalNotStarted = errors.New("the terminal's program did not start")
	// ErrTerminalGone means that the sandbox no longer has the terminal, as after a suspend.
	ErrTerminalGone = errors.New("the terminal is gone")
	// ErrTerminalTaken means that the terminal goes on with another client.
	ErrTerminalTaken = errors.New("the terminal was taken over")
)

// leavePatience is how long Close and Detach wait for the runner to hear of it.
const leavePatience = 5 * time.Second

// TerminalOptions describe a terminal. The zero value is a new shell of 24 by 80.
type TerminalOptions struct {
	// Name, if set, attaches to the terminal of that name, or starts one that outlives its client.
	Name       string
	Rows, Cols uint16

	// Command, Env and Cwd count only if a terminal is started. With no command it runs bash, or sh.
	Command events.Command
	Env     map[string]string
	Cwd     string
	// Profile counts only if the session is opened.
	Profile string

	// OnConnection, if set, is told when the connection drops and when it is back.
	OnConnection func(connected bool)
}

// Terminal is a program on a pseudo-terminal in the sandbox. It reattaches by itself after a
// dropped connection, and neither loses nor repeats input or output. It is safe for concurrent use.
type Terminal struct {
	session *Session
	request tunnel.Terminal
	output  *io.PipeReader
	cancel  context.CancelFunc
	done    chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	// input is what the runner has not acknowledged, and read the offset of the next output.
	input    console.Tail
	read     uint64
	size     tunnel.Size
	exitCode *int
	// leave is the last word, once it is decided, and left says that the runner has heard it.
	leave console.Kind
	left  bool
	err   error
}

// Terminal starts a terminal or attaches to one, opening or waking the session if need be. It does
// not queue behind work. ctx bounds only the attaching; the caller must close or detach.
func (s *Session) Terminal(ctx context.Context, o TerminalOptions) (*Terminal, error) {
	request := tunnel.Terminal{
		Name: cmp.Or(o.Name, strings.ToLower(rand.Text()[:8])), Keep: o.Name != "", Holder: rand.Text(),
		Size: tunnel.Size{Rows: o.Rows, Cols: o.Cols}, Argv: o.Command.Argv, Env: o.Env, Dir: o.Cwd,
	}
	if o.Command.Line != "" {
		request.Argv = o.Command.Args()
	}
	stream, err := s.openTunnel(ctx, tunnel.Request{Terminal: &request}, o.Profile)
	if err != nil {
		return nil, err
	}
	if o.OnConnection == nil {
		o.OnConnection = func(bool) {}
	}
	t := &Terminal{
		session: s, size: request.Size, done: make(chan struct{}),
		request: tunnel.Terminal{Name: request.Name, Holder: request.Holder, Resume: true},
	}
	t.changed.L = &t.mu
	var sink *io.PipeWriter
	t.output, sink = io.Pipe()
	ctx, t.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(t.done)
		err := t.stayAttached(ctx, stream, sink, o.OnConnection)
		t.update(func() { t.err = cmp.Or(err, net.ErrClosed) })
		sink.CloseWithError(err)
	}()
	return t, nil
}

// Name is what to attach to the terminal by. One is made up if none was given.
func (t *Terminal) Name() string { return t.request.Name }

// Read reads output, and gives [io.EOF] once the program has ended. Until output is read the
// program is held up, as on any terminal.
func (t *Terminal) Read(b []byte) (int, error) { return t.output.Read(b) }

// Write types. It waits only while much that was typed has not reached the program.
func (t *Terminal) Write(b []byte) (written int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for written < len(b) {
		switch room := console.MaxInput - t.input.Len(); {
		case t.err != nil || t.leave != 0:
			return written, cmp.Or(t.err, net.ErrClosed)
		case room == 0:
			t.changed.Wait()
		default:
			n := min(room, len(b)-written)
			t.input.Append(b[written : written+n])
			written += n
			t.changed.Broadcast()
		}
	}
	return written, nil
}

// Resize sets the size in characters.
func (t *Terminal) Resize(rows, cols uint16) {
	t.update(func() { t.size = tunnel.Size{Rows: rows, Cols: cols} })
}

// ExitCode is known once Read has given [io.EOF]. It is 128 plus the signal's number after a signal.
func (t *Terminal) ExitCode() (code int, known bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.exitCode == nil {
		return 0, false
	}
	return *t.exitCode, true
}

// Close hangs up, which ends the program. It does nothing after Detach.
func (t *Terminal) Close() error { return t.takeLeave(console.Hangup) }

// Detach leaves the program running until the session sleeps, to be attached to again by its name.
func (t *Terminal) Detach() error { return t.takeLeave(console.Detach) }

func (t *Terminal) takeLeave(how console.Kind) error {
	t.update(func() { t.leave = cmp.Or(t.leave, how) })
	_ = t.output.Close()
	defer time.AfterFunc(leavePatience, t.cancel).Stop()
	<-t.done
	t.cancel()
	switch {
	case t.left || t.exitCode != nil:
		return nil
	case errors.Is(t.err, context.Canceled):
		return ErrUnavailable
	}
	return t.err
}

// update makes a change that others may be waiting for.
func (t *Terminal) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	t.changed.Broadcast()
}
