package harness

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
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

// installing keeps parallel tests from each fetching the same packages.
var installing sync.Mutex

// DebianProgram returns the path of a program, which root installs from packages if it is missing.
func DebianProgram(t testing.TB, name string, packages ...string) string {
	t.Helper()
	installing.Lock()
	defer installing.Unlock()
	if !onPath(name) {
		aptInstall(t, packages...)
	}
	path, err := exec.LookPath(name)
	require.NoError(t, err)
	return path
}

// NodeProject returns a temporary copy of a folder's files, with the packages of its package-lock.json.
// From then on node is on PATH.
func NodeProject(t testing.TB, source string) string {
	t.Helper()
	installing.Lock()
	defer installing.Unlock()
	ensureNode(t)
	lock, err := os.ReadFile(filepath.Join(source, "package-lock.json"))
	require.NoError(t, err)
	packages := Installed(t, fmt.Sprintf("npm-%.6x", sha256.Sum256(lock)), func(dir string) {
		copyFiles(t, dir, source)
		cmd := exec.CommandContext(t.Context(), "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
		cmd.Dir = dir
		mustRun(t, cmd)
	})

	project := t.TempDir()
	copyFiles(t, project, source)
	require.NoError(t, os.Symlink(filepath.Join(packages, "node_modules"), filepath.Join(project, "node_modules")))
	return project
}

// copyFiles leaves out folders, such as the node_modules of someone who is reading the packages.
func copyFiles(t testing.TB, to, from string) {
	entries, err := os.ReadDir(from)
	require.NoError(t, err)
	for _, entry := range entries {
		if !entry.IsDir() {
			content, err := os.ReadFile(filepath.Join(from, entry.Name()))
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(to, entry.Name()), content, 0o600))
		}
	}
}

// NodeBin returns a folder with Node.js 22, for packages that need more than Lullwake's own do.
func NodeBin(t testing.TB) string {
	t.Helper()
	return filepath.Join(Installed(t, "nodejs-22", func(dir string) {
		mustRun(t, exec.CommandContext(t.Context(), "micromamba", "create", "--yes", "--prefix", filepath.Join(dir, "env"),
			"--override-channels", "--channel", "conda-forge", "nodejs=22"))
	}), "env", "bin")
}

func ensureNode(t testing.TB) {
	t.Helper()
	usable := func() bool {
		return onPath("npm") && exec.CommandContext(t.Context(), "node", "-e", "process.exitCode = parseInt(process.versions.node) < 20 ? 1 : 0").Run() == nil
	}
	switch {
	case usable():
		return
	case onPath("micromamba"):
		// Preferred, because Debian 12's own is too old.
		require.NoError(t, os.Setenv("PATH", NodeBin(t)+string(os.PathListSeparator)+os.Getenv("PATH")))
	case !onPath("node"):
		aptInstall(t, "nodejs", "npm")
	}
	require.True(t, usable(), "these tests need Node.js 20 or later with npm, or micromamba with which to install it")
}

func aptInstall(t testing.TB, packages ...string) {
	t.Helper()
	names := strings.Join(packages, " ")
	if !onPath("apt-get") || os.Geteuid() != 0 {
		t.Fatalf("these tests need what Debian installs with: sudo apt-get install %s", names)
	}
	t.Logf("installing %s", names)
	for _, args := range [][]string{{"update"}, append([]string{"install", "--no-install-recommends"}, packages...)} {
		cmd := exec.CommandContext(t.Context(), "apt-get", append([]string{"--quiet", "--yes", "-o", "DPkg::Lock::Timeout=300"}, args...)...)
		cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
		mustRun(t, cmd)
	}
}

func onPath(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}

func mustRun(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", cmd, output)
}
