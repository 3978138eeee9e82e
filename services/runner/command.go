package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/services/runner/internal/files"
	"github.com/lullwake/lullwake/services/runner/internal/process"
	"github.com/lullwake/lullwake/services/runner/internal/sink"
)

const (
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

	// The exit codes that shells give.
	exitCannotRun = 126
	exitNotFound  = 127

	reasonNoCommand = "command_not_found"
)

func (r *runner) runCommand(ctx context.Context, key string, e *wire.Exec, started func()) wire.Outcome {
	began := time.Now()
	p, output, err := r.launch(key, e)
	if err != nil {
		return notStarted(ctx, err)
	}
	started()
	ctx, cancel := withTimeout(ctx, e.Timeout)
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
		if err := r.kill(p); err != nil {
			o.Message += ", but " + err.Error()
		}
	}
	duration := time.Since(began)
	o.Command = output.finish()
	o.Command.Duration = duration
	if exit, exited := p.Exit(); exited && o.Outcome != wire.Lost {
		o.Command.ExitCode, o.Command.Signal = &exit.Code, signalName(exit.Signal)
	}
	return o
}

// kill ends p's tree. A stopping runner kills everything at once, and sooner.
func (r *runner) kill(p *process.Process) error {
	if r.ctx.Err() == nil {
		if err := p.Kill(r.ctx, process.Grace); r.ctx.Err() == nil {
			return err
		}
	}
	select {
	case <-p.Exited():
	case <-time.After(stopPatience):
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

func (r *runner) launch(key string, e *wire.Exec) (*process.Process, *capture, error) {
	c, err := r.prepare(e.Argv, e.Dir, overlay(map[string]string{sink.Variable: r.sink.URL(key)}, e.Env))
	if err != nil {
		return nil, nil, err
	}
	output, theirs, err := r.newCapture(key, e)
	if err != nil {
		return nil, nil, err
	}
	p, err := r.spawn(c, theirs)
	closeAll(theirs[:])
	if err != nil {
		output.finish()
		return nil, nil, err
	}
	return p, output, nil
}

// prepare finds a command's folder, environment and program.
func (r *runner) prepare(argv []string, dir string, own map[string]string) (c process.Command, err error) {
	c = process.Command{Argv: argv, Dir: r.files.Resolve(dir)}
	// The "/." fails unless it is a folder that may be entered.
	if _, err := os.Stat(c.Dir + "/."); err != nil {
		return c, files.Explain(err, "cannot work in "+files.Quote(dir))
	}
	env := r.environment(c.Dir, own)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		c.Env = append(c.Env, name+"="+env[name])
	}
	c.Path, err = lookPath(argv[0], env["PATH"], c.Dir)
	return c, err
}

func (r *runner) spawn(c process.Command, streams [3]*os.File) (*process.Process, error) {
	p, err := r.processes.Start(c, streams)
	if err != nil {
		return nil, explainExec(c.Argv[0], err)
	}
	return p, nil
}

// environment lays the command's own variables over the image's.
func (r *runner) environment(dir string, own map[string]string) map[string]string {
	env := map[string]string{"PATH": defaultPath}
	for _, pair := range os.Environ() {
		if name, value, ok := strings.Cut(pair, "="); ok && name != podUIDVariable {
			env[name] = value
		}
	}
	env["LULLWAKE_WORKSPACE"], env["HOME"], env["PWD"] = r.workspace, r.workspace, dir
	bin := filepath.Join(r.private, binFolder)
	env["PATH"], env[runnerVariable] = env["PATH"]+":"+bin, filepath.Join(bin, binaryName)
	env[sink.Variable], env[logsVariable] = r.sink.URL(""), filepath.Join(r.private, logsFolder)
	maps.Copy(env, own)
	return env
}

// lookPath is exec.LookPath for another PATH and working folder than this process's.
func lookPath(name, searchPath, dir string) (string, error) {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for folder := range strings.SplitSeq(searchPath, ":") {
			candidates = append(candidates, filepath.Join(folder, name))
		}
	}
	failure := wire.Failf(reasonNoCommand, "%q: command not found", name)
	for _, path := range candidates {
		if !filepath.IsAbs(path) {
			path = dir + "/" + path
		}
		info, err := os.Stat(path)
		switch {
		case err == nil && info.Mode().IsRegular() && unix.Access(path, unix.X_OK) == nil:
			return path, nil
		case err == nil && !info.IsDir(), strings.Contains(name, "/") && (err == nil || errors.Is(err, fs.ErrPermission)):
			failure = wire.Failf("permission_denied", "cannot run %q: it is not an executable file", name)
		}
	}
	return "", failure
}

func explainExec(name string, err error) error {
	switch {
	case errors.Is(err, process.ErrClosed):
		return err
	case errors.Is(err, syscall.ENOENT):
		return wire.Failf(reasonNoCommand, "cannot run %q: its interpreter or loader is missing", name)
	case errors.Is(err, syscall.ENOEXEC):
		return wire.Failf("cannot_execute", "cannot run %q: it is neither a program for this machine nor a script that starts with #!", name)
	case errors.Is(err, syscall.E2BIG):
		return wire.Failf("too_large", "cannot run %q: its arguments or environment are too long; pass large data as stdin or in a file", name)
	case errors.Is(err, syscall.EINVAL):
		return wire.Failf("cannot_execute", "cannot run %q: an argument or variable holds a NUL byte", name)
	default:
		return wire.Failf("cannot_execute", "cannot run %q: %v", name, err)
	}
}
