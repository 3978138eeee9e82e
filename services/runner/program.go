package runner

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/services/runner/internal/files"
	"github.com/lullwake/lullwake/services/runner/internal/process"
)

// This file finds and starts programs as a shell would.

// maxArgument is the longest argument that Linux passes to a program.
const maxArgument = 128<<10 - 1

// prepare finds a command's folder, environment and program.
func (r *runner) prepare(e wire.Exec) (c process.Command, err error) {
	c.Argv = e.Argv
	if c.Dir, err = r.workingFolder(e.Dir); err != nil {
		return c, err
	}
	env := r.environment(c.Dir, e.Env)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		c.Env = append(c.Env, name+"="+env[name])
	}
	if e.PreferBash {
		if _, err := lookPath("bash", env["PATH"], c.Dir); err == nil {
			c.Argv = slices.Concat([]string{"bash"}, e.Argv[1:])
		}
	}
	c.Argv = splitLongLine(c.Argv)
	c.Path, err = lookPath(c.Argv[0], env["PATH"], c.Dir)
	return c, err
}

func (r *runner) workingFolder(spelled string) (string, error) {
	dir := r.files.Resolve(spelled)
	// The "/." fails unless it is a folder that may be entered.
	if _, err := os.Stat(dir + "/."); err != nil {
		return dir, files.Explain(err, "cannot work in "+files.Quote(spelled))
	}
	return dir, nil
}

// splitLongLine hands a shell a line that is too long for one argument in several, which it joins.
// Unlike a script file, that needs no room on the volume and leaves $0 and the open files alone.
func splitLongLine(argv []string) []string {
	if len(argv) < 3 || len(argv[2]) <= maxArgument || !policy.IsShell(argv[0]) || !strings.HasPrefix(argv[1], "-") || !strings.Contains(argv[1], "c") {
		return argv
	}
	var parts []string
	var joined string
	for part := range slices.Chunk([]byte(argv[2]), maxArgument) {
		parts = append(parts, string(part))
		joined += fmt.Sprintf("${%d}", len(parts))
	}
	name, rest := argv[0], argv[3:]
	if len(rest) > 0 {
		name, rest = rest[0], rest[1:]
	}
	return slices.Concat(argv[:2], []string{fmt.Sprintf(`eval "shift %d;%s"`, len(parts), joined), name}, parts, rest)
}

func (r *runner) spawn(c process.Command, streams [3]*os.File) (*process.Process, error) {
	name := c.Argv[0]
	p, err := r.processes.Start(c, streams)
	if errors.Is(err, syscall.ENOEXEC) && isScript(c.Path) {
		c.Path, c.Argv = "/bin/sh", slices.Concat([]string{"sh", c.Path}, c.Argv[1:])
		p, err = r.processes.Start(c, streams)
	}
	if err != nil {
		return nil, explainExec(name, err)
	}
	return p, nil
}

// isScript tells text from a program for another machine as shells do, by its first line.
func isScript(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	start := make([]byte, 128)
	n, _ := f.Read(start)
	line, _, _ := bytes.Cut(start[:n], []byte("\n"))
	return !slices.Contains(line, 0)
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
		return wire.Failf("cannot_execute", "cannot run %q: it is neither a program for this machine nor a script", name)
	case errors.Is(err, syscall.E2BIG):
		return wire.Failf("too_large", "cannot run %q: its arguments or environment are too long; pass large data as stdin or in a file", name)
	case errors.Is(err, syscall.EINVAL):
		return wire.Failf("cannot_execute", "cannot run %q: an argument or variable holds a NUL byte", name)
	default:
		return wire.Failf("cannot_execute", "cannot run %q: %v", name, err)
	}
}
