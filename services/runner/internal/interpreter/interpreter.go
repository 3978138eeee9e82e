// Package interpreter talks to a lasting Python kernel or shell.
//
// Its standard input is one end of a socket pair, which the code does not inherit. It takes requests
// there in a form of its own, and answers in lines of a word and up to two numbers:
//
//	ready                      it has started
//	missing SIZE               it lacks a package, as the next SIZE bytes say
//	started                    the code has, and can be interrupted
//	display SIZE, result SIZE  the next SIZE bytes are a display in JSON; a result is the last expression's
//	error SIZE                 they are an exception
//	done MARK STATUS           the code has ended, and its output has been written
package interpreter

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/runner/internal/process"
)

const (
	// Patience is how long code has to stop once it is interrupted.
	Patience = 5 * time.Second
	// interruptEvery is for code that lets one interrupt pass.
	interruptEvery = time.Second
	// tick is how often an interrupted run is looked at.
	tick = 20 * time.Millisecond
	// maxError is more than the kernel sends of an exception.
	maxError = 20 << 20
)

// ErrStubborn means that the code did not stop within [Patience].
var ErrStubborn = errors.New("the code did not stop")

// Missing is Python's word on a package that it lacks.
type Missing string

func (m Missing) Error() string { return string(m) }

// A Dialect is what differs between the languages.
type Dialect interface {
	// Program returns the arguments to start it with, and the variables to add.
	Program() (argv []string, env map[string]string)
	// opening is the first thing that it is sent.
	opening() string
	request(r Request) string
	// askDone has it say done with a mark when it is next idle. It is empty if it says so by itself.
	askDone(mark int64) string
	interrupt(pid int)
}

// Request is code to run. An empty Dir stays where it is. Env lasts, and RunEnv does not.
type Request struct {
	Code, Dir   string
	Env, RunEnv map[string]string
	// Values is as in [events.CodeRun].
	Values bool
}

// Ending is how a run ended.
type Ending struct {
	// Status is a shell's.
	Status      *int
	Error       *events.CodeError
	Interrupted bool
}

// Interpreter takes one call at a time. After an error it is of no more use.
type Interpreter struct {
	dialect Dialect
	process *process.Process
	socket  *os.File
	lines   *bufio.Reader
	// now stands still while the sandbox is frozen.
	now func() time.Time
	// env is what it has been told of the session's variables.
	env  map[string]string
	mark int64
	run  run
}

// run is the state of one call.
type run struct {
	ctx context.Context
	// started says that the code can be interrupted, and syncing that it has ended.
	started, syncing bool
	since, signalled time.Time
}

// Start has spawn start the dialect's program on a standard input, with env among its variables.
func Start(d Dialect, env map[string]string, now func() time.Time, spawn func(stdin *os.File) (*process.Process, error)) (*Interpreter, error) {
	syscall.ForkLock.RLock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(ends[0])
		syscall.CloseOnExec(ends[1])
		_ = syscall.SetNonblock(ends[0], true)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	i := &Interpreter{dialect: d, socket: os.NewFile(uintptr(ends[0]), "interpreter"), now: now, env: map[string]string{}}
	maps.Copy(i.env, env)
	i.lines = bufio.NewReader((*patientReader)(i))
	theirs := os.NewFile(uintptr(ends[1]), "interpreter")
	defer theirs.Close()
	if i.process, err = spawn(theirs); err != nil {
		i.Close()
		return nil, err
	}
	go func() {
		// A child of its own may still hold the other end.
		<-i.process.Exited()
		if raw, err := i.socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RDWR) })
		}
	}()
	return i, nil
}

// Process is the interpreter's own.
func (i *Interpreter) Process() *process.Process { return i.process }

// Close has an idle interpreter exit.
func (i *Interpreter) Close() { _ = i.socket.Close() }

// AwaitReady comes before the first Run.
func (i *Interpreter) AwaitReady(ctx context.Context) error {
	defer i.begin(ctx)()
	for err := i.send(i.dialect.opening()); ; {
		if err != nil {
			return err
		}
		var m message
		switch m, err = i.next(); m.word {
		case "ready":
			return nil
		case "missing":
			text, _ := io.ReadAll(io.LimitReader(i.lines, min(m.number, 1<<10)))
			return Missing(text)
		}
	}
}

// Run runs code, and interrupts it once ctx ends. display may leave content unread.
func (i *Interpreter) Run(ctx context.Context, r Request, display func(content io.Reader, size int64, main bool)) (e Ending, err error) {
	defer i.begin(ctx)()
	r.Env = maps.Clone(r.Env)
	maps.DeleteFunc(r.Env, func(name, value string) bool { told, ok := i.env[name]; return ok && told == value })
	maps.Copy(i.env, r.Env)
	i.mark++
	for err = i.send(i.dialect.request(r)); err == nil; {
		var m message
		m, err = i.next()
		content := io.LimitReader(i.lines, m.number)
		switch e.Interrupted = !i.run.signalled.IsZero(); m.word {
		case "started":
			// Sent any earlier, this would be thrown away with the rest of a shell's input at an error.
			i.run.started, err = true, i.send(i.dialect.askDone(i.mark))
			continue
		case "display", "result":
			display(content, m.number, m.word == "result")
		case "error":
			_ = json.NewDecoder(io.LimitReader(content, maxError)).Decode(&e.Error)
		case "done":
			if i.dialect.askDone(i.mark) == "" {
				return e, nil
			} else if m.number == i.mark {
				e.Status = new(int(uint8(m.status)))
				return e, i.settle()
			}
			continue
		default:
			continue
		}
		_, err = io.Copy(io.Discard, content)
	}
	return e, err
}

// settle waits until a shell has acted on every signal, since one that came late would have it drop
// the start of its next request. It may answer once before it does.
func (i *Interpreter) settle() (err error) {
	if i.run.signalled.IsZero() {
		return nil
	}
	i.run.syncing = true
	for range 2 {
		i.mark++
		err = i.send(i.dialect.askDone(i.mark))
		for m := (message{}); err == nil && (m.word != "done" || m.number != i.mark); {
			m, err = i.next()
		}
		if err != nil {
			break
		}
	}
	return err
}

// begin has the end of ctx wake the call.
func (i *Interpreter) begin(ctx context.Context) (end func()) {
	i.run = run{ctx: ctx}
	_ = i.socket.SetDeadline(time.Time{})
	woken := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(woken)
		_, _ = i.socket.SetWriteDeadline(time.Now().Add(Patience)), i.socket.SetReadDeadline(time.Now())
	})
	return func() {
		if !stop() {
			<-woken
		}
	}
}

func (i *Interpreter) send(text string) (err error) {
	if text != "" {
		_, err = i.socket.WriteString(text)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return ErrStubborn
	}
	return err
}

type message struct {
	word           string
	number, status int64
}

func (i *Interpreter) next() (m message, err error) {
	line, err := i.lines.ReadSlice('\n')
	if err == nil {
		_, _ = fmt.Fscan(strings.NewReader(string(line)), &m.word, &m.number, &m.status) // The numbers are optional.
	}
	return m, err
}

// patientReader interrupts the code whenever the socket's deadline passes, and reads on.
type patientReader Interpreter

func (p *patientReader) Read(b []byte) (int, error) {
	for {
		n, err := p.socket.Read(b)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if err := (*Interpreter)(p).press(); err != nil {
			return 0, err
		}
	}
}

func (i *Interpreter) press() error {
	r, now := &i.run, i.now()
	if r.since.IsZero() {
		r.since = now
	}
	if now.Sub(r.since) > Patience {
		return ErrStubborn
	}
	_ = i.socket.SetReadDeadline(time.Now().Add(tick))
	switch {
	case !r.started:
		return nil
	case !r.syncing && now.Sub(r.signalled) >= interruptEvery:
		r.signalled = now
		i.dialect.interrupt(i.process.Row().PID)
		return nil
	}
	// An interrupt can make a shell drop the question.
	_ = i.socket.SetWriteDeadline(time.Now().Add(tick))
	defer func() { _ = i.socket.SetWriteDeadline(time.Now().Add(Patience)) }()
	_ = i.send(i.dialect.askDone(i.mark))
	return nil
}
