package harness

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Installed returns a folder in the user's cache, calling install to fill it if it is not there.
// The folder appears whole or not at all, so an install that was cut short is never used.
func Installed(t testing.TB, name string, install func(dir string)) string {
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

// NodeProject returns a temporary copy of a folder, with the packages of its package-lock.json.
func NodeProject(t testing.TB, source string) string {
	t.Helper()
	_, err := exec.LookPath("npm")
	require.NoError(t, err, "these tests need Node.js 20 or later, with npm")
	lock, err := os.ReadFile(filepath.Join(source, "package-lock.json"))
	require.NoError(t, err)
	packages := Installed(t, fmt.Sprintf("npm-%.6x", sha256.Sum256(lock)), func(dir string) {
		require.NoError(t, os.CopyFS(dir, os.DirFS(source)))
		cmd := exec.CommandContext(t.Context(), "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
		cmd.Dir = dir
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s\n%s", cmd, output)
	})

	project := t.TempDir()
	require.NoError(t, os.CopyFS(project, os.DirFS(source)))
	require.NoError(t, os.Symlink(filepath.Join(packages, "node_modules"), filepath.Join(project, "node_modules")))
	return project
}
