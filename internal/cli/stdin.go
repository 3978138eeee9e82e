package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

const passNoStdin = "pass -n if the command needs none"

var errInputLate = errors.New("standard input did not end")

// withWholeInput runs a command once it has read input to its end.
func (j *job) withWholeInput(ctx context.Context, request events.Exec, input io.Reader) ending {
	discard, err := j.giveStdin(ctx, j.s, &request, input, j.interrupts)
	if err != nil {
		return ending{err: err}
	}
	end := j.perform(ctx, &request, nil)
	if end.result.Outcome != "" {
		discard()
	}
	return end
}

// giveStdin puts input in the request. Call discard once the command has its result.
func (a *app) giveStdin(ctx context.Context, s session, request *events.Exec, input io.Reader, interrupts <-chan os.Signal) (discard func(), err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var stdin io.Reader = watchedReader{input, sync.OnceFunc(func() { a.notef("waiting for standard input to end; %s", passNoStdin) })}
	if timeout := request.Timeout; timeout != nil && *timeout > 0 && !isRegularFile(input) {
		stdin = &timedReader{Reader: stdin, left: time.Duration(*timeout), late: func() { cancel(errInputLate) }}
	}
	given := inBackground(func() (func(), error) { return s.SetStdin(ctx, request, readUntilDone(ctx, stdin)) })
	select {
	case r := <-given:
		switch {
		case r.err == nil:
			return r.value, nil
		case errors.Is(context.Cause(ctx), errInputLate):
			a.notef("timeout: %v within %s, so the command was not run; %s", errInputLate, *request.Timeout, passNoStdin)
			return nil, exitCode(exitTimeout)
		}
		return nil, fmt.Errorf("send standard input (%s): %w", passNoStdin, r.err)
	case <-interrupts:
		cancel(nil)
		if r := <-given; r.err == nil {
			r.value()
		}
		return nil, exitCode(exitCancelled)
	}
}

func isRegularFile(stream any) bool {
	f, ok := stream.(*os.File)
	if !ok {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode().IsRegular()
}

// A timedReader reports when its Reads together have taken too long.
type timedReader struct {
	io.Reader
	left time.Duration
	late func()
}

func (t *timedReader) Read(p []byte) (int, error) {
	began := time.Now()
	defer time.AfterFunc(t.left, t.late).Stop()
	n, err := t.Reader.Read(p)
	if t.left -= time.Since(began); t.left <= 0 && err == nil {
		t.late()
	}
	return n, err
}

// stdinFor is standard input for a command that reads all of it, and would seem to hang meanwhile.
func (a *app) stdinFor(what string) io.Reader {
	if isTerminal(a.stdin) {
		a.notef("reading %s from the terminal; end with Ctrl-D", what)
		return a.stdin
	}
	return watchedReader{a.stdin, sync.OnceFunc(func() { a.notef("waiting for standard input to end") })}
}

// A watchedReader reports a Read that takes long.
type watchedReader struct {
	io.Reader
	stalled func()
}

func (w watchedReader) Read(p []byte) (int, error) {
	defer time.AfterFunc(patience, w.stalled).Stop()
	return w.Reader.Read(p)
}
