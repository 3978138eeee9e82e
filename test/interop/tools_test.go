//go:build interop

package interop

import (
	"bytes"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/harness"
)

const natsCLIVersion = "v0.5.0"

// natsCLI returns the folder that holds the nats command.
func natsCLI(t *testing.T) string {
	t.Helper()
	return harness.Installed(t, "natscli-"+natsCLIVersion, func(dir string) {
		cmd := exec.CommandContext(t.Context(), "go", "install", "github.com/nats-io/natscli/nats@"+natsCLIVersion)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOBIN="+dir, "GOWORK=off")
		run(t, cmd)
	})
}

// node prepares to run a script of testdata/npm with its packages.
func node(t *testing.T, script string, args ...string) *exec.Cmd {
	t.Helper()
	project := harness.NodeProject(t, "testdata/npm")
	cmd := exec.CommandContext(t.Context(), "node", append([]string{script}, args...)...)
	cmd.Dir = project
	return cmd
}

// run returns the standard output of a command that must succeed.
func run(t *testing.T, cmd *exec.Cmd) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, stdout, &stderr)
	return stdout
}
