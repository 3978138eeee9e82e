package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/runner/internal/files"
	"github.com/lullwake/lullwake/services/runner/internal/process"
	"github.com/lullwake/lullwake/services/runner/internal/pty"
)

// The most bytes of arguments that a list shows for one process, and for all.
const maxArgsShown, maxAllArgsShown = 4 << 10, wire.MaxListing / 4

var commandEnded = failed(wire.Failf(events.ReasonAlreadyFinished, "the command has ended"))

// offer lets a command be steered, until withdraw is called.
func (r *runner) offer(key string, c *launched) (withdraw func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.commands[key] = c
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.commands, key)
	}
}

// command returns the one with a key, or nil if it has ended.
func (r *runner) command(key string) *launched {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.commands[key]; c != nil && !c.ended() {
		return c
	}
	return nil
}

func (c *launched) ended() bool {
	select {
	case <-c.Exited():
		return true
	default:
		return false
	}
}

// steer calls started only if it may have to wait.
func (a *attachment) steer(ctx context.Context, s *wire.Steer, upload *files.Upload, started func()) wire.Outcome {
	switch c := a.command(s.Target); {
	case s.Op == wire.SteerList && s.Target == "":
		return wire.Outcome{Outcome: wire.OK, Table: a.describe(a.processes.Table(), s)}
	case s.Op == wire.SteerList && c == nil:
		o := commandEnded
		o.Outcome, o.Table = wire.OK, &wire.Table{}
		return o
	case c == nil:
		return commandEnded
	case s.Op == wire.SteerList:
		return wire.Outcome{Outcome: wire.OK, Table: a.describe([]process.Row{c.Row()}, s)}
	case s.Op == wire.SteerSignal:
		return c.signal(s.Signal)
	case s.Op == wire.SteerInput:
		started()
		return c.write(ctx, s, upload)
	}
	return failed(wire.Failf("unsupported", "this runner does not know the operation %.40q", s.Op))
}

func (c *launched) signal(name string) wire.Outcome {
	number := unix.SignalNum("SIG" + strings.TrimPrefix(name, "SIG"))
	if number == 0 {
		return failed(wire.Failf("unsupported", "the sandbox has no signal %.40q", name))
	}
	switch err := c.Signal(number); {
	case errors.Is(err, syscall.ESRCH):
		return commandEnded
	case err != nil:
		return failed(files.Explain(err, "cannot signal the command"))
	}
	return wire.Outcome{Outcome: wire.OK}
}

func (c *launched) write(ctx context.Context, s *wire.Steer, upload *files.Upload) wire.Outcome {
	switch {
	case s.TTY != nil && c.exec.TTY == nil:
		return failed(wire.Failf("unsupported", "the command has no terminal to resize, so nothing was written; start it with tty"))
	case c.exec.TTY == nil && !c.exec.StdinOpen:
		return failed(wire.Failf(events.ReasonInputClosed, "the command takes no input; start it with stdinOpen or tty"))
	case s.TTY != nil:
		pty.Master{File: c.stdin.file}.Resize(uint16(s.TTY.Rows), uint16(s.TTY.Cols))
	}
	content, err := openContent(s.Data, s.Uploaded, upload)
	if err != nil {
		return failed(files.Explain(err, "cannot write"))
	} else if content == nil {
		content = io.NopCloser(strings.NewReader(""))
	}
	defer content.Close()
	c.output.prompted.Store(true)
	written, err := c.stdin.feed(ctx, content, s.Offset, s.Close)
	var o wire.Outcome
	switch {
	case err == nil:
		return wire.Outcome{Outcome: wire.OK}
	case ctx.Err() != nil:
		o = interrupted(ctx)
	case c.ended():
		o = commandEnded
	case errors.Is(err, errInputClosed), errors.Is(err, syscall.EPIPE):
		o = failed(wire.Failf(events.ReasonInputClosed, "%v", errInputClosed))
	default:
		o = failed(files.Explain(err, "cannot write to the command"))
	}
	if written > 0 {
		o.Message += fmt.Sprintf("; %d bytes of this input had been written", written)
	}
	return o
}

// describe makes a table that fits in an outcome.
func (a *attachment) describe(rows []process.Row, list *wire.Steer) *wire.Table {
	table, cost := &wire.Table{}, 0
	for _, row := range rows {
		if row.Kind != events.ProcessCommand && a.setup.Policy.JudgesCommands() {
			// They are the operator's, and such a caller may have no other way to read them.
			row.Argv = row.Argv[:1]
		}
		p := events.Process{
			ID: row.ID, Source: cmp.Or(row.Source, list.Source), Kind: cmp.Or(row.Kind, events.ProcessCommand), PID: row.PID, Cwd: filename.Spell(row.Dir),
			StartedAt: row.StartedAt.UTC(), TTY: row.Terminal, Interpreter: row.Interpreter, Tag: row.Tag,
			Args: a.shown(row.Argv, min(maxArgsShown, maxAllArgsShown/len(rows))),
		}
		if p.Command = strings.Join(p.Args, " "); len(p.Args) == 3 && policy.IsShell(p.Args[0]) && p.Args[1] == "-c" {
			p.Command = p.Args[2]
		}
		if list.Env {
			p.Env = make(map[string]string, len(row.Own))
			for name, value := range row.Own {
				p.Env[name] = string(a.secrets.Hide([]byte(value)))
			}
		}
		if cost += wire.CostOf(p); cost > wire.MaxListing {
			table.Truncated = true
			break
		}
		table.Processes = append(table.Processes, p)
	}
	return table
}

// shown returns the first bytes of some arguments, without secrets.
func (r *runner) shown(argv []string, limit int) (args []string) {
	for _, arg := range argv {
		if limit <= 0 {
			break
		}
		// The cut comes second, or it could leave part of a secret.
		hidden := r.secrets.Hide([]byte(arg))
		hidden = hidden[:min(len(hidden), limit)]
		args, limit = append(args, strings.ToValidUTF8(string(hidden), "")), limit-len(hidden)-1
	}
	return args
}
