package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/runner/internal/interpreter"
	"github.com/lullwake/lullwake/services/runner/internal/process"
)

// This file keeps the interpreters that last between runs of code.

const maxContexts = 16

var errContextEnded = fmt.Errorf("%w, since its context was ended", errCancelled)

// contexts has each that has an interpreter, or work that holds or awaits its turn.
type contexts struct {
	mu     sync.Mutex
	byName map[events.Interpreter]*codeContext
}

type codeContext struct {
	// last is closed when the latest turn is over, and cancels has a way to stop each that is not.
	last    chan struct{}
	cancels map[*contextTurn]context.CancelCauseFunc
	// live and dir, the folder that it was last given, belong to whoever has the turn.
	live *liveInterpreter
	dir  string
}

// contextTurn is a place in the line for a context.
type contextTurn struct {
	*codeContext
	// ahead is closed when the turn has come.
	ahead <-chan struct{}
	leave func()
	// existed says that the context was there before.
	existed bool
}

// join returns a turn that must be left. With overthrow it cancels those that are ahead.
func (cs *contexts) join(name events.Interpreter, cancel context.CancelCauseFunc, overthrow bool) (*contextTurn, error) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c, existed := cs.byName[name]
	if !existed {
		if len(cs.byName) >= maxContexts {
			return nil, wire.Failf("busy", "the sandbox has %d contexts, which is the limit; end one with code.end", maxContexts)
		}
		if cs.byName == nil {
			cs.byName = map[events.Interpreter]*codeContext{}
		}
		c = &codeContext{last: make(chan struct{}), cancels: map[*contextTurn]context.CancelCauseFunc{}}
		close(c.last)
		cs.byName[name] = c
	}
	for _, cancel := range c.cancels {
		if overthrow {
			cancel(errContextEnded)
		}
	}
	t, over := &contextTurn{codeContext: c, ahead: c.last, existed: existed}, make(chan struct{})
	pass := func() {
		<-t.ahead
		cs.mu.Lock()
		defer cs.mu.Unlock()
		if delete(c.cancels, t); len(c.cancels) == 0 && c.live == nil {
			delete(cs.byName, name)
		}
		close(over)
	}
	t.leave = func() {
		select {
		case <-t.ahead:
			pass()
		default:
			go pass()
		}
	}
	c.last, c.cancels[t] = over, cancel
	return t, nil
}

// forgetOnExit frees the context of an interpreter that ends between runs.
func (cs *contexts) forgetOnExit(name events.Interpreter, in *liveInterpreter) {
	<-in.Process().Exited()
	if t, err := cs.join(name, func(error) {}, false); err == nil {
		if <-t.ahead; t.live == in {
			t.dropInterpreter()
		}
		t.leave()
	}
}

// dropInterpreter lets go of one that has exited. What it started lives on, as after a command.
func (c *codeContext) dropInterpreter() {
	c.live.Close()
	c.live.stopDiscarding()
	for _, pipe := range c.live.pipes {
		go discard(pipe)
	}
	c.live = nil
}

// liveInterpreter is an interpreter with the pipes of its output.
type liveInterpreter struct {
	*interpreter.Interpreter
	pipes      [2]*os.File
	discarding sync.WaitGroup
	bash       bool
	runs       int
}

// startDiscarding keeps what goes on between runs from blocking on a full pipe.
func (in *liveInterpreter) startDiscarding() {
	for _, pipe := range in.pipes {
		_ = pipe.SetReadDeadline(time.Time{})
		in.discarding.Go(func() { _, _ = io.Copy(io.Discard, pipe) })
	}
}

func (in *liveInterpreter) stopDiscarding() {
	for _, pipe := range in.pipes {
		_ = pipe.SetReadDeadline(time.Now())
	}
	in.discarding.Wait()
	for _, pipe := range in.pipes {
		_ = pipe.SetReadDeadline(time.Time{})
		_, _ = io.CopyN(io.Discard, pipe, int64(process.Unread(pipe)))
	}
}

func noKernel(cause any) *wire.Failure {
	return wire.Failf(events.ReasonNoKernel, "the sandbox has no Python kernel (%v): pip install ipykernel in its image, as the example "+
		"template jupyter has it, or in a virtual environment that comes first on the session's PATH", cause)
}

// startInterpreter returns once it is ready for code.
func (r *runner) startInterpreter(ctx context.Context, w wire.Work, dir string) (*liveInterpreter, error) {
	in, err := r.spawnInterpreter(w, dir)
	if f, ok := errors.AsType[*wire.Failure](err); ok && f.Reason == reasonNoCommand && w.Code.Language == events.LanguagePython {
		return nil, noKernel(f)
	} else if err != nil {
		return nil, err
	}
	// It has no state yet that would be worth an interrupt.
	spare := context.AfterFunc(ctx, func() { _ = r.kill(ctx, in.Process()) })
	if err = in.AwaitReady(ctx); spare() && err == nil {
		return in, nil
	}
	_ = r.kill(ctx, in.Process())
	said, _ := io.ReadAll(io.LimitReader(in.pipes[1], int64(process.Unread(in.pipes[1]))))
	in.Close()
	closeAll(in.pipes[:])
	if missing, ok := errors.AsType[interpreter.Missing](err); ok {
		return nil, noKernel(missing)
	}
	if exit, _ := in.Process().Exit(); exit.OutOfMemory {
		return nil, wire.Failf("oom_killed", "the sandbox ran out of memory as the interpreter started")
	}
	return nil, wire.Failf("cannot_execute", "the interpreter did not start: %s", r.secrets.Hide(said))
}

func (r *runner) spawnInterpreter(w wire.Work, dir string) (*liveInterpreter, error) {
	in := &liveInterpreter{}
	var dialect interpreter.Dialect = interpreter.Python{}
	if w.Code.Language == events.LanguageBash {
		_, err := lookPath("bash", r.environment(r.workspace, w.Code.Env)["PATH"], r.workspace)
		in.bash = err == nil
		dialect = interpreter.Shell{Bash: in.bash}
	}
	argv, own := dialect.Program()
	c, err := r.prepare(wire.Exec{Argv: argv, Dir: dir, Env: overlay(w.Code.Env, own)})
	if err != nil {
		return nil, err
	}
	c.Label = process.Label{Kind: events.ProcessInterpreter, ID: w.Code.Context, Interpreter: w.Code.Name()}
	var theirs [2]*os.File
	var errs [2]error
	in.pipes[0], theirs[0], errs[0] = os.Pipe()
	in.pipes[1], theirs[1], errs[1] = os.Pipe()
	defer closeAll(theirs[:])
	if err = errors.Join(errs[:]...); err == nil {
		in.Interpreter, err = interpreter.Start(dialect, w.Code.Env, r.Clock().Now, func(stdin *os.File) (*process.Process, error) {
			// Its turn may have come in a freeze, and while it waited for the thaw it could not be cancelled.
			defer r.processes.Excuse()()
			return r.spawn(c, [3]*os.File{stdin, theirs[0], theirs[1]})
		})
	}
	if err != nil {
		closeAll(in.pipes[:])
		return nil, err
	}
	return in, nil
}
