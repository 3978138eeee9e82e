package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/runner/internal/files"
	"github.com/lullwake/lullwake/services/runner/internal/interpreter"
	"github.com/lullwake/lullwake/services/runner/internal/process"
	"github.com/lullwake/lullwake/services/runner/internal/sink"
)

// exitPatience is how long an interpreter that has hung up may take to exit by itself.
const exitPatience = time.Second

// permitCode judges code as the command that would do the same. A lasting shell can be made to run
// what no line shows, so the shell itself must be allowed too.
func permitCode(p policy.Policy, c *wire.Code) error {
	switch env := overlay(c.Env, c.RunEnv); {
	case c.End:
		return nil
	case c.Language == events.LanguageBash:
		return cmp.Or(p.CheckExec([]string{"bash", "-i"}, env), p.CheckExec([]string{"sh", "-c", c.Text}, env))
	default:
		return p.CheckExec([]string{"python3", "-c", "..."}, env)
	}
}

// runCode calls started once the work has its place in its context's line.
func (r *runner) runCode(ctx context.Context, w wire.Work, started func()) (wire.Outcome, *files.Download) {
	code, name := w.Code, w.Code.Name()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	turn, err := r.contexts.join(name, cancel, code.End || code.Restart)
	started()
	if err == nil {
		defer turn.leave()
	}
	switch {
	case code.End && (err != nil || !turn.existed):
		return failed(wire.Failf(events.ReasonNotFound, "there is no %s context named %q", code.Language, code.Context)), nil
	case err != nil:
		return codeNotRun(ctx, err), nil
	}
	timed, stop := r.withTimeout(ctx, code.Timeout)
	defer stop()
	select {
	case <-turn.ahead:
	case <-timed.Done():
	}
	if timed.Err() != nil {
		return codeNotRun(timed, timed.Err()), nil
	}
	if turn.live != nil {
		if _, exited := turn.live.Process().Exit(); code.End || code.Restart {
			turn.live.Close()
			err = r.kill(ctx, turn.live.Process())
			turn.dropInterpreter()
		} else if exited {
			turn.dropInterpreter()
		}
	}
	switch {
	case err != nil:
		return failed(files.Explain(err, "cannot end the context")), nil
	case code.End:
		return wire.Outcome{Outcome: wire.OK}, nil
	}
	request, isNew, err := r.prepareCode(timed, w, turn.codeContext)
	if err != nil {
		return codeNotRun(timed, err), nil
	}
	if isNew {
		go r.contexts.forgetOnExit(name, turn.live)
	}
	shown := &displays{spool: r.files.NewSpool(), secrets: &r.secrets, limit: code.MaxResults}
	o := r.execute(ctx, timed, w, turn.codeContext, request, shown)
	o.Code.New = isNew
	return o, shown.finish(o.Code)
}

func codeNotRun(ctx context.Context, err error) wire.Outcome {
	if ctx.Err() != nil {
		err = process.ErrClosed
	}
	o := notStarted(ctx, err)
	o.Command.ExitCode = nil
	return o
}

// prepareCode gives the context an interpreter if it has none.
func (r *runner) prepareCode(ctx context.Context, w wire.Work, c *codeContext) (request interpreter.Request, isNew bool, err error) {
	code := w.Code
	request = interpreter.Request{Code: code.Text, Values: code.Values, Env: code.Env, RunEnv: overlay(map[string]string{sink.Variable: r.sink.URL(w.Key)}, code.RunEnv)}
	dir := code.Dir
	if code.Restart {
		dir = cmp.Or(dir, c.dir)
	}
	if dir != "" {
		if request.Dir, err = r.workingFolder(dir); err != nil {
			return request, false, err
		}
	}
	if isNew = c.live == nil; isNew {
		c.dir = ""
		c.live, err = r.startInterpreter(ctx, w, dir)
	}
	c.dir = cmp.Or(dir, c.dir)
	return request, isNew, err
}

// execute interrupts the code when timed ends. ctx, which timed comes from, may end the interpreter.
func (r *runner) execute(ctx, timed context.Context, w wire.Work, c *codeContext, request interpreter.Request, shown *displays) wire.Outcome {
	in, began := c.live, r.Clock().Now()
	in.stopDiscarding()
	output := r.newCapture(w.Key, in.pipes[0], in.pipes[1], w.Code.MaxOutput, false)
	var condemned bool
	judged := make(chan struct{})
	acquit := context.AfterFunc(ctx, func() {
		defer close(judged)
		if cause := context.Cause(ctx); errors.Is(cause, errRetired) || errors.Is(cause, errContextEnded) {
			_, condemned = r.kill(ctx, in.Process()), true
		}
	})
	ending, err := in.Run(timed, request, shown.add)
	if !acquit() {
		<-judged
	}

	o, status := endingOutcome(timed, ending), ending.Status
	var signal string
	ended := err != nil || condemned
	if ended {
		var exit process.Exit
		if o, exit = r.interpreterEnded(timed, in, err); o.Outcome != wire.Lost {
			status, signal = &exit.Code, signalName(exit.Signal)
		}
	}
	o.Command = output.stop()
	o.Command.Duration, o.Command.Bash, o.Command.ExitCode, o.Command.Signal = r.Clock().Now().Sub(began), in.bash, status, signal
	if strings.TrimSpace(request.Code) != "" {
		in.runs++
	}
	o.Code = &wire.CodeOutcome{Count: in.runs, Ended: ended, Error: r.shownError(ending.Error)}
	if ended {
		c.dropInterpreter()
	} else {
		in.startDiscarding()
	}
	return o
}

func endingOutcome(ctx context.Context, e interpreter.Ending) wire.Outcome {
	switch {
	case e.Interrupted:
		return interrupted(ctx)
	case e.Error != nil:
		return failed(wire.Failf(events.ReasonException, "the code raised %.100s", e.Error.Name))
	case e.Status != nil && *e.Status != 0:
		return wire.Outcome{Outcome: wire.Failed}
	}
	return wire.Outcome{Outcome: wire.OK}
}

// interpreterEnded is for an interpreter that has failed to finish a run, and ends it if need be.
func (r *runner) interpreterEnded(ctx context.Context, in *liveInterpreter, cause error) (wire.Outcome, process.Exit) {
	const stateLost = "the context's state is lost"
	p, stubborn := in.Process(), errors.Is(cause, interpreter.ErrStubborn)
	if !stubborn {
		select {
		case <-p.Exited():
		case <-time.After(exitPatience):
		}
	}
	exit, exited := p.Exit()
	var survivors string
	if !exited {
		if err := r.kill(ctx, p); err != nil {
			survivors = ", but " + err.Error()
		}
		exit, _ = p.Exit()
	}
	var o wire.Outcome
	switch {
	case stubborn:
		o = interrupted(ctx)
		o.Message += fmt.Sprintf("; the code did not stop within %s, so its interpreter was ended and %s", interpreter.Patience, stateLost)
	case ctx.Err() != nil:
		o = interrupted(ctx)
		o.Message += "; " + stateLost
	case !exited:
		o = failed(wire.Failf(events.ReasonInterpreterExited, "the interpreter stopped answering and was ended; %s", stateLost))
	case exit.OutOfMemory:
		o = failed(wire.Failf("oom_killed", "the sandbox ran out of memory, and the interpreter was killed; %s", stateLost))
	case exit.Signal != 0:
		o = failed(wire.Failf("signal", "the interpreter was killed by %s; %s", signalName(exit.Signal), stateLost))
	default:
		o = failed(wire.Failf(events.ReasonInterpreterExited, "the interpreter exited with code %d; %s", exit.Code, stateLost))
		if exit.Code == 0 {
			// That is how a script says that it has succeeded.
			o.Outcome, o.Reason = wire.OK, ""
		}
	}
	o.Message += survivors
	return o, exit
}

// shownError masks before it cuts, since a secret is known by its start.
func (r *runner) shownError(e *events.CodeError) *events.CodeError {
	if e == nil {
		return nil
	}
	hide := func(text string) string { return string(r.secrets.Hide([]byte(text))) }
	return wire.FitError(events.CodeError{Name: hide(e.Name), Value: hide(e.Value), Traceback: hide(e.Traceback)})
}
