//go:build interop

package interop

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const natsCLIVersion = "v0.5.0"

// installed returns a folder in the user's cache, calling install to fill it if it is not there.
// The folder appears whole or not at all, so an install that was cut short is never used.
func installed(t *testing.T, name string, install func(dir string)) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	dir := filepath.Join(cache, "lullwake", "interop", name)
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	t.Logf("installing %s", dir)
	require.NoError(t, os.MkdirAll(filepath.Dir(dir), 0o700))
	staging, err := os.MkdirTemp(filepath.Dir(dir), name+".")
	require.NoError(t, err)
	defer func() { _ = os.RemoveAll(staging) }()
	install(staging)
	if err := os.Rename(staging, dir); err != nil {
		require.DirExists(t, dir, "%v", err) // Another run may have got there first.
	}
	return dir
}

// natsCLI returns the folder that holds the nats command.
func natsCLI(t *testing.T) string {
	t.Helper()
	return installed(t, "natscli-"+natsCLIVersion, func(dir string) {
		cmd := exec.CommandContext(t.Context(), "go", "install", "github.com/nats-io/natscli/nats@"+natsCLIVersion)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOBIN="+dir, "GOWORK=off")
		run(t, cmd)
	})
}

// node prepares to run a script of testdata/npm with its packages.
func node(t *testing.T, script string, args ...string) *exec.Cmd {
	t.Helper()
	_, err := exec.LookPath("npm")
	require.NoError(t, err, "these tests need Node.js 20 or later, with npm")
	lock, err := os.ReadFile("testdata/npm/package-lock.json")
	require.NoError(t, err)
	packages := installed(t, fmt.Sprintf("npm-%.6x", sha256.Sum256(lock)), func(dir string) {
		require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/npm")))
		cmd := exec.CommandContext(t.Context(), "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
		cmd.Dir = dir
		run(t, cmd)
	})

	cmd := exec.CommandContext(t.Context(), "node", append([]string{script}, args...)...)
	cmd.Dir = t.TempDir()
	require.NoError(t, os.CopyFS(cmd.Dir, os.DirFS("testdata/npm")))
	require.NoError(t, os.Symlink(filepath.Join(packages, "node_modules"), filepath.Join(cmd.Dir, "node_modules")))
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
