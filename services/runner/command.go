package runner

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/runner/internal/cores"
	"github.com/lullwake/lullwake/services/runner/internal/files"
	"github.com/lullwake/lullwake/services/runner/internal/process"
	"github.com/lullwake/lullwake/services/runner/internal/sink"
)

const (
	// The exit codes that shells give.
	exitCannotRun = 126
	exitNotFound  = 127

	reasonNoCommand = "command_not_found"
	defaultTerm     = "xterm-256color"
)

// launched is a command that has started.
type launched struct {
	*process.Process
	exec   *wire.Exec
	stdin  *input
	output *capture
	bash   bool
}

func (r *runner) runCommand(ctx context.Context, w wire.Work, upload *files.Upload, started func()) wire.Outcome {
	began := r.Clock().Now()
	p, err := r.launch(w, upload)
	if err != nil {
		return notStarted(ctx, err)
	}
	if w.Turn == nil {
		defer r.offer(w.Key, p)()
	}
	started()
	ctx, cancel := r.withTimeout(ctx, w.Exec.Timeout)
	defer cancel()
	select {
	case <-p.Exited():
	case <-ctx.Done():
	}
	var o wire.Outcome
	if exit, exited := p.Exit(); exited && r.ctx.Err() == nil {
		o = outcomeOf(exit)
	} else {
		o = interrupted(ctx)
		if err := r.kill(ctx, p.Process); err != nil {
			o.Message += ", but " + err.Error()
		}
	}
	duration := r.Clock().Now().Sub(began)
	p.output.linger(p.Busy)
	o.Command = p.output.finish()
	p.stdin.end()
	o.Command.Duration, o.Command.Bash, o.Command.PID = duration, p.bash, p.Row().PID
	if exit, exited := p.Exit(); exited && o.Outcome != wire.Lost {
		o.Command.ExitCode, o.Command.Signal = &exit.Code, signalName(exit.Signal)
	}
	return o
}

// kill ends p's tree, once ctx has ended. A stopping runner kills everything at once.
func (r *runner) kill(ctx context.Context, p *process.Process) error {
	grace := process.Grace
	if errors.Is(context.Cause(ctx), errRetired) {
		grace = r.gracePeriod()
	}
	if r.ctx.Err() == nil {
		if err := p.Kill(r.ctx, grace); r.ctx.Err() == nil {
			return err
		}
	}
	select {
	case <-p.Exited():
	case <-time.After(r.gracePeriod() + stopPatience):
	}
	return nil
}

func outcomeOf(exit process.Exit) wire.Outcome {
	switch {
	case exit.OutOfMemory:
		return failed(wire.Failf("oom_killed", "the sandbox ran out of memory, and the command was killed"))
	case exit.Signal != 0:
		return failed(wire.Failf("signal", "the command was killed by %s", signalName(exit.Signal)))
	case exit.Code != 0:
		return wire.Outcome{Outcome: wire.Failed}
	default:
		return wire.Outcome{Outcome: wire.OK}
	}
}

func signalName(s syscall.Signal) string {
	if name := unix.SignalName(s); name != "" || s == 0 {
		return name
	}
	return fmt.Sprintf("SIG%d", s)
}

func notStarted(ctx context.Context, err error) wire.Outcome {
	if errors.Is(err, process.ErrClosed) {
		o := interrupted(ctx)
		o.Command = &wire.CommandOutcome{}
		return o
	}
	f, ok := errors.AsType[*wire.Failure](err)
	if !ok {
		f = wire.Failf("cannot_execute", "cannot start the command: %v", err)
	}
	o := failed(f)
	o.Command = &wire.CommandOutcome{ExitCode: new(exitCannotRun)}
	if f.Reason == reasonNoCommand {
		*o.Command.ExitCode = exitNotFound
	}
	return o
}

func (r *runner) launch(w wire.Work, upload *files.Upload) (*launched, error) {
	cores.UseOne()
	e, own := w.Exec, *w.Exec
	defaults := map[string]string{sink.Variable: r.sink.URL(w.Key)}
	if e.TTY != nil {
		defaults["TERM"] = defaultTerm
	}
	own.Env = overlay(defaults, e.Env)
	c, err := r.prepare(own)
	if err != nil {
		return nil, err
	}
	c.Terminal, c.Label = e.TTY != nil, process.Label{Kind: events.ProcessCommand, ID: w.ID, Source: w.Source, Tag: e.Tag, Own: ownVariables(e)}
	if w.Turn != nil {
		c.Kind = events.ProcessHarness
	}
	first, err := openContent(e.Stdin, e.StdinUploaded, upload)
	if err != nil {
		return nil, err
	}
	ours, theirs, err := openStreams(e.TTY, first != nil || e.StdinOpen)
	if err != nil {
		if first != nil {
			_ = first.Close()
		}
		return nil, err
	}
	output, stdin := r.newCapture(w.Key, ours[1], ours[2], e.MaxOutput, c.Terminal), newInput(ours[0], c.Terminal)
	p, err := r.spawn(c, theirs)
	closeAll(theirs[:])
	// A terminal that has no process yet would drop a Ctrl-C.
	stdin.begin(first, !e.StdinOpen && !c.Terminal)
	if err != nil {
		stdin.end()
		output.finish()
		return nil, err
	}
	return &launched{Process: p, exec: e, stdin: stdin, output: output, bash: e.PreferBash && c.Argv[0] == "bash"}, nil
}

func ownVariables(e *wire.Exec) map[string]string {
	own := make(map[string]string, len(e.Own))
	for _, name := range e.Own {
		own[name] = e.Env[name]
	}
	return own
}
