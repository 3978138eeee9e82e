package runner

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/runner/internal/daemon"
	"github.com/lullwake/lullwake/services/runner/internal/harness"
	"github.com/lullwake/lullwake/services/runner/internal/process"
	"github.com/lullwake/lullwake/services/runner/internal/sink"
)

const (
	defaultHarnessPort = 4096
	// fromHarness marks the events of an HTTP harness, as its work's key marks those of a command.
	fromHarness  = "harness"
	serverPrefix = "server-"

	policyVariable = "LULLWAKE_POLICY"
	logsVariable   = "LULLWAKE_LOGS"
	runnerVariable = "LULLWAKE_RUNNER"
	// The folders that the last two lead to, in the private one.
	logsFolder, binFolder = "logs", "bin"
)

// agents are the programs that the runner keeps running. Its fields are guarded by the runner's lock.
type agents struct {
	// templateHarness is the shell line of a harness that starts before any session has a say.
	templateHarness string
	// daemons are by the names of their logs.
	daemons map[string]*daemon.Daemon
	// harnessPort is where the HTTP harness is told to listen, if there has been one. On a shared
	// host, portHold keeps it from other runners.
	harnessPort int
	portHold    io.Closer
	// harnessFault is why the HTTP harness that is asked for cannot be started.
	harnessFault error
}

// startTemplateHarness gets a pooled sandbox's harness going while it waits for a session.
func (r *runner) startTemplateHarness() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.templateHarness != "" {
		r.apply(wire.Setup{Harness: &wire.Harness{Kind: wire.HarnessHTTP, Port: defaultHarnessPort}})
	}
}

// apply runs what setup asks for, and nothing else. The lock must be held.
func (r *runner) apply(setup wire.Setup) {
	r.sink.SetLimits(setup.MaxEventSize, setup.EventRate)
	wanted := map[string]*daemon.Spec{}
	for _, s := range setup.Servers {
		wanted[serverPrefix+s.Name] = &daemon.Spec{Argv: s.Argv, Dir: s.Dir, Env: overlay(setup.Env)}
	}
	if h := setup.Harness; h != nil && h.Kind == wire.HarnessHTTP {
		wanted[fromHarness], r.harnessFault = r.harnessSpec(setup)
	}
	for name := range wanted {
		if r.daemons[name] == nil {
			r.daemons[name] = daemon.New(r.ctx, r.launcherOf(name), filepath.Join(r.private, logsFolder, name+".log"))
		}
	}
	for name, d := range r.daemons {
		d.Set(wanted[name])
	}
}

func (r *runner) harnessSpec(setup wire.Setup) (_ *daemon.Spec, err error) {
	h := setup.Harness
	if len(h.Argv) == 0 && r.templateHarness == "" {
		return nil, fmt.Errorf("the profile gives its harness no command, and the sandbox's template does not set %s", harnessVariable)
	}
	if !r.sharedHost {
		r.harnessPort = h.Port
	} else if r.portHold == nil {
		if r.harnessPort, r.portHold, err = harness.ReservePort(); err != nil {
			return nil, err
		}
	}
	own := map[string]string{harness.PortVariable: strconv.Itoa(r.harnessPort), sink.Variable: r.sink.URL(fromHarness)}
	if len(h.Argv) == 0 {
		// Nothing of the session goes into it that it can do without, or a claim would restart it.
		for name, value := range setup.Egress {
			if os.Getenv(name) != value {
				own[name] = value
			}
		}
		return &daemon.Spec{Argv: []string{"sh", "-c", r.templateHarness}, Dir: h.Dir, Env: own}, nil
	}
	own[policyVariable] = policyJSON(setup)
	return &daemon.Spec{Argv: h.Argv, Dir: h.Dir, Env: overlay(setup.Env, own)}, nil
}

// overridden lists the variables that the container has with another value.
func overridden(env map[string]string) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if has := os.Getenv(name); has != "" && has != env[name] {
			names = append(names, name)
		}
	}
	return names
}

func policyJSON(setup wire.Setup) string {
	b, _ := json.Marshal(setup.Policy) // It holds only strings and booleans.
	return string(b)
}

// overlay merges environments. The last to have a variable wins.
func overlay(layers ...map[string]string) map[string]string {
	env := map[string]string{}
	for _, layer := range layers {
		maps.Copy(env, layer)
	}
	return env
}

func (r *runner) launcherOf(name string) daemon.Launcher {
	label := process.Label{Kind: events.ProcessHarness, ID: name}
	if server, is := strings.CutPrefix(name, serverPrefix); is {
		label = process.Label{Kind: events.ProcessServer, ID: server}
	}
	return func(spec daemon.Spec, streams [3]*os.File) (*process.Process, error) {
		r.mendWorkspace()
		c, err := r.prepare(wire.Exec{Argv: spec.Argv, Dir: spec.Dir, Env: spec.Env})
		if err != nil {
			return nil, err
		}
		c.Label = label
		return r.spawn(c, streams)
	}
}

// linkSelf lets commands run this program as lullwake-runner. prefix is the arguments that lead
// to its main function, if it is part of another program.
func linkSelf(private string, prefix []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	path := filepath.Join(private, binFolder, binaryName)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	_ = os.Remove(path) // If it stays, what follows says so.
	if len(prefix) == 0 {
		return os.Symlink(self, path)
	}
	script := "#!/bin/sh\nexec"
	for _, word := range append([]string{self}, prefix...) {
		script += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return os.WriteFile(path, []byte(script+` "$@"`+"\n"), 0o700)
}
