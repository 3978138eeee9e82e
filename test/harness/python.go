package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/filelock"
)

// PythonBin returns the folder with the python3 of an environment in .ci/python, such as "tools",
// which has ipykernel, matplotlib and pandas. The Makefile installs it.
func PythonBin(t testing.TB, environment string) string {
	t.Helper()
	root, err := checkout()
	require.NoError(t, err)
	dir := filepath.Join("build", "tools", "python-"+environment)
	require.NoError(t, os.MkdirAll(filepath.Join(root, filepath.Dir(dir)), 0o755))
	lock, err := filelock.Wait(t.Context(), filepath.Join(root, dir+".lock"))
	require.NoError(t, err)
	defer lock.Close()
	mustRun(t, exec.CommandContext(t.Context(), "make", "-C", root, filepath.Join(dir, "installed")))
	return filepath.Join(root, dir, "bin")
}
