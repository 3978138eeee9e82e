//go:build interop

package sdks

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/dev/connection"
	"github.com/lullwake/lullwake/internal/dev/ports"
	"github.com/lullwake/lullwake/test/harness"
)

func inCheckout(t *testing.T, path string) string {
	absolute, err := filepath.Abs(filepath.Join("../../..", path))
	require.NoError(t, err)
	return absolute
}

// dev is a running lullwake dev.
type dev struct {
	connection.Info
	// python is the folder of a Python that has a kernel.
	dir, python string
}

func startDev(t *testing.T) dev {
	d := dev{dir: t.TempDir(), python: harness.PythonBin(t, "tools")}
	t.Cleanup(func() { harness.StopRunners(t, filepath.Join(d.dir, "local")) })
	config := filepath.Join(t.TempDir(), "profiles.yaml")
	write(t, config, strings.ReplaceAll(read(t, "testdata/profiles.yaml"), "python3", filepath.Join(d.python, "python3")))
	// With no temporal CLI to be found, dev runs the pinned server.
	harness.Launch(t, []string{"PATH=" + d.dir}, "lullwake", "dev", "--nats-port=0", "--http-port=0", "--dir", d.dir, "--config", config).
		AwaitLog("Lullwake is ready")
	var err error
	d.Info, err = connection.Read(d.dir)
	require.NoError(t, err)
	return d
}

// fragileGateway starts a second gateway, and returns the variables by which a suite uses and kills it.
func (d dev) fragileGateway(t *testing.T) []string {
	block, err := ports.Reserve(0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = block.Close() })
	address, config := ports.Address(block.Port(0)), filepath.Join(t.TempDir(), "profiles.yaml")
	write(t, config, fmt.Sprintf("tenants: {default: {tokens: {dev: {sha256: %q}}}}", catalog.HashToken(d.Token)))
	gateway := harness.Launch(t, []string{"LULLWAKE_NATS_URL=" + d.NATSURL}, "lullwake-gateway", "--config", config, "--listen", address)
	gateway.AwaitReady()
	restart := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		gateway.Kill()
		gateway.Start()
	}))
	t.Cleanup(restart.Close)
	return []string{"LULLWAKE_TEST_GATEWAY=http://" + address, "LULLWAKE_TEST_RESTART=" + restart.URL}
}

// command prepares a program that finds the dev, and has a PATH to lend to sessions that run Python.
func (d dev) command(t *testing.T, dir string, argv ...string) *exec.Cmd {
	cmd := command(t, dir, argv...)
	cmd.Env = append(cmd.Env, connection.DirVariable+"="+d.dir, "PATH="+d.python+":"+os.Getenv("PATH"))
	return cmd
}

func command(t *testing.T, dir string, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, append(harness.Environ(), "PYTHONPATH=")
	return cmd
}

// run returns the standard output of a command that must succeed.
func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, stdout, &stderr)
	return string(stdout)
}

// pack builds a package as a release does, and returns its path.
func pack(t *testing.T, target, pattern string) string {
	out := t.TempDir()
	run(t, command(t, inCheckout(t, "."), "make", target, "DIST="+out))
	files, err := filepath.Glob(filepath.Join(out, pattern))
	require.NoError(t, err)
	require.Len(t, files, 1)
	return files[0]
}

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func write(t *testing.T, path, content string) {
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
}
