//go:build interop

package packages

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/dev/child"
	"github.com/lullwake/lullwake/internal/dev/temporal"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
	"github.com/lullwake/lullwake/test/release"
)

// leftOut are the services that only show what the others hold.
var leftOut = []string{"jaeger", "temporal-ui"}

// engine runs a compose file's services as processes, from their own commands, variables and
// health checks. Each has a loopback address in place of its host name, and folders in place
// of its volumes.
type engine struct {
	t *testing.T
	project
	network string
	// bin has the programs of all the images, and folders what is mounted, by its source.
	bin     string
	folders map[string]string

	running map[string]*child.Process
	started []string
}

func newEngine(t *testing.T, p project) *engine {
	t.Helper()
	e := &engine{
		t: t, project: p, network: fmt.Sprintf("127.%d.%d.", 1+rand.N(250), rand.N(250)), bin: t.TempDir(),
		folders: map[string]string{"postgres": harness.PostgresDir(t)}, running: map[string]*child.Process{},
	}
	server, err := temporal.Pinned(t.Context(), os.Stderr)
	require.NoError(t, err)
	garage, err := cluster.Garage(t.Context())
	require.NoError(t, err)
	programs := map[string]string{
		"garage":            garage,
		"temporal-server":   server,
		"temporal-sql-tool": harness.TemporalSQLTool(t),
		"temporal":          harness.CondaProgram(t, "temporal", "temporalio-cli=1.7.0"),
		"pg_isready":        harness.PostgresProgram(t, "pg_isready"),
	}
	for _, name := range append([]string{"nats-server"}, release.Programs...) {
		programs[name] = harness.Binary(t, name)
	}
	// The images are Alpine's, whose tools are busybox.
	for _, name := range []string{"sh", "seq", "sleep", "wget"} {
		programs[name] = harness.DebianProgram(t, "busybox", "busybox")
	}
	for name, path := range programs {
		require.NoError(t, os.Symlink(path, filepath.Join(e.bin, name)))
	}

	for _, s := range p.Services {
		for _, volume := range s.Volumes {
			if e.folders[volume.Source] != "" {
				continue
			}
			e.folders[volume.Source] = t.TempDir()
			if volume.Type == "bind" {
				e.folders[volume.Source] += "/copy"
				run(t, command(t, root, "cp", "-R", volume.Source, e.folders[volume.Source]))
			}
		}
	}
	t.Cleanup(func() { harness.StopRunners(t, e.folders["sandboxes"]) })
	return e
}

func (e *engine) names() []string { return slices.Sorted(maps.Keys(e.Services)) }

func (e *engine) address(name string) string {
	return fmt.Sprint(e.network, 1+slices.Index(e.names(), name))
}

// published returns where a port of the host leads.
func (e *engine) published(port string) string {
	for name, s := range e.Services {
		for _, p := range s.Ports {
			if p.Published == port {
				return fmt.Sprintf("%s:%d", e.address(name), p.Target)
			}
		}
	}
	e.t.Fatalf("no service publishes the port %s", port)
	return ""
}

var anyInterface = regexp.MustCompile(`(^|=)(?:0\.0\.0\.0$|(:\d+)$)`)

// localize turns the addresses and paths in a setting of a service into those of this machine.
func (e *engine) localize(name, setting string) string {
	for _, volume := range e.Services[name].Volumes {
		if strings.Contains(setting, volume.Target) {
			return strings.Replace(setting, volume.Target, e.folders[volume.Source], 1)
		}
	}
	for _, host := range e.names() {
		setting = regexp.MustCompile(`^`+host+`$|(^|@|//|=)`+host+`(:\d)`).ReplaceAllString(setting, "${1}"+e.address(host)+"${2}")
	}
	return anyInterface.ReplaceAllString(setting, "${1}"+e.address(name)+"${2}")
}

// inside prepares a command as the service's container would run it.
func (e *engine) inside(name string, argv []string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(e.bin, argv[0]))
	for _, arg := range argv[1:] {
		cmd.Args = append(cmd.Args, e.localize(name, arg))
	}
	cmd.Dir, cmd.Env = e.bin, []string{"PATH=" + e.bin, "HOME=" + e.bin}
	for key, value := range e.Services[name].Environment {
		cmd.Env = append(cmd.Env, key+"="+e.localize(name, value))
	}
	return cmd
}

// main is the service's command, or else what its image would start.
func (e *engine) main(name string) *exec.Cmd {
	switch name {
	case "temporal":
		return e.inside(name, []string{"temporal-server", "start"})
	case "garage":
		config := e.localize(name, "/etc/garage.toml")
		here := strings.NewReplacer(`"/var/lib/garage`, `"`+e.folders["garage"], "0.0.0.0", e.address(name), "127.0.0.1:", e.address(name)+":")
		write(e.t, config, here.Replace(read(e.t, config)), 0o644)
	case "postgres":
		settings, data := e.Services[name].Environment, e.localize(name, "/var/lib/postgresql/data")
		if _, err := os.Stat(filepath.Join(data, "PG_VERSION")); err != nil {
			password := filepath.Join(harness.PostgresDir(e.t), "password")
			write(e.t, password, settings["POSTGRES_PASSWORD"], 0o644)
			run(e.t, harness.PostgresCommand(e.t, "initdb", "--no-sync", "--no-locale", "--encoding=UTF8", "--auth=scram-sha-256",
				"--username", settings["POSTGRES_USER"], "--pwfile", password, data))
		}
		return harness.PostgresCommand(e.t, "postgres", "-D", data, "-h", e.address(name), "-k", "", "-F")
	}
	return e.inside(name, e.Services[name].Command)
}

// up starts each service once those that it depends on are as it needs them, and waits until all are healthy.
func (e *engine) up() {
	var bring func(name string)
	bring = func(name string) {
		if slices.Contains(e.started, name) || slices.Contains(leftOut, name) {
			return
		}
		for dependency, need := range e.Services[name].DependsOn {
			bring(dependency)
			if need.Condition == "service_healthy" {
				e.awaitHealth(dependency)
			}
		}
		e.started = append(e.started, name)
		if e.runsOnce(name) {
			run(e.t, e.main(name))
			return
		}
		e.running[name] = start(e.t, name, e.main(name))
	}
	for _, name := range e.names() {
		bring(name)
	}
	for name := range e.running {
		e.awaitHealth(name)
	}
}

func (e *engine) awaitHealth(name string) {
	await(e.t, name, e.running[name], func() error { return e.health(name) })
}

func (e *engine) health(name string) error {
	check := e.inside(name, e.Services[name].Healthcheck.Test[1:])
	for i, arg := range check.Args {
		check.Args[i] = strings.Replace(arg, "127.0.0.1", e.address(name), 1)
	}
	if output, err := check.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", check, err, output)
	}
	return nil
}

// down stops the services and keeps the volumes.
func (e *engine) down() {
	for _, name := range slices.Backward(e.started) {
		if process := e.running[name]; process != nil {
			assert.NoError(e.t, process.Stop(harness.Patience), name)
			assert.Error(e.t, e.health(name), "%s has stopped, and passes its health check", name)
		}
	}
	e.started = nil
}
