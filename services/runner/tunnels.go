package runner

import (
	"fmt"
	"os"

	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/runner/internal/harness"
	"github.com/lullwake/lullwake/services/runner/internal/mask"
	"github.com/lullwake/lullwake/services/runner/internal/process"
)

// This file makes the runner a tunnel.Host.

func (r *runner) Identity() (owner, podUID string) { return r.latestHello().Owner, r.podUID }

func (r *runner) Secrets() *mask.Secrets { return &r.secrets }

func (r *runner) Samples() ([]events.Sample, error) { return r.gauge.Samples() }

func (r *runner) AllowPort(port int) error {
	r.mu.Lock()
	setup, own := r.hello.Setup, r.harnessPort
	r.mu.Unlock()
	switch {
	case port == r.sink.Port():
		return fmt.Errorf("port %d is the sink's", port)
	case r.isDirectPort(port):
		return fmt.Errorf("port %d is the runner's", port)
	case port == own && !setup.Policy.NamesPort(port):
		return fmt.Errorf("port %d is the harness's, and tools.ports.allow does not name it", port)
	case port != own && r.sharedHost && harness.Reserved(port):
		return fmt.Errorf("port %d is another session's harness's", port)
	}
	return setup.Policy.CheckPort(port)
}

func (r *runner) AllowTerminal() error { return r.latestHello().Setup.Policy.CheckTerminal() }

func (r *runner) StartTerminal(name string, argv []string, env map[string]string, dir string, tty *os.File) (*process.Process, error) {
	r.mendWorkspace()
	env = overlay(r.latestHello().Setup.Env, env)
	c, err := r.prepare(wire.Exec{Argv: argv, Dir: filename.ExpandHome(dir, env["HOME"]), Env: env})
	if err != nil {
		return nil, err
	}
	c.Terminal, c.Label = true, process.Label{Kind: events.ProcessTerminal, ID: name}
	return r.spawn(c, [3]*os.File{tty, tty, tty})
}
