package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// temporalVersion is that of the server which the tests run.
const temporalVersion = "v1.32.1"

// CondaProgram returns the path of a program in a conda-forge package, given as NAME=VERSION.
// The program must not mind being moved.
func CondaProgram(t testing.TB, name, pkg string) string {
	t.Helper()
	installing.Lock()
	defer installing.Unlock()
	dir := Installed(t, strings.ReplaceAll(pkg, "=", "-"), func(dir string) {
		require.True(t, onPath("micromamba"), "these tests need micromamba, with which to install %s", pkg)
		mustRun(t, exec.CommandContext(t.Context(), "micromamba", "create", "--yes", "--prefix", filepath.Join(dir, "env"),
			"--override-channels", "--channel", "conda-forge", pkg))
	})
	return filepath.Join(dir, "env", "bin", name)
}

// TemporalSQLTool returns the path of temporal-sql-tool, which sets up Temporal's databases.
func TemporalSQLTool(t testing.TB) string {
	t.Helper()
	return filepath.Join(Installed(t, "temporal-sql-tool-"+temporalVersion, func(dir string) {
		cmd := exec.CommandContext(t.Context(), "go", "install", "go.temporal.io/server/cmd/tools/sql@"+temporalVersion)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOBIN="+dir, "GOWORK=off", "CGO_ENABLED=0")
		mustRun(t, cmd)
	}), "sql")
}

// nobody runs PostgreSQL, which refuses to run as root.
const nobody = 65534

// PostgresProgram returns the path of one of PostgreSQL's programs, such as initdb or postgres.
func PostgresProgram(t testing.TB, name string) string {
	t.Helper()
	installing.Lock()
	defer installing.Unlock()
	const servers = "/usr/lib/postgresql/*/bin/initdb"
	found, _ := filepath.Glob(servers) // It fails only for a bad pattern.
	if len(found) == 0 {
		aptInstall(t, "postgresql")
		found, _ = filepath.Glob(servers)
	}
	require.NotEmpty(t, found, "there is no %s", servers)
	return filepath.Join(filepath.Dir(found[0]), name)
}

// PostgresCommand prepares such a program, for a user that it accepts.
func PostgresCommand(t testing.TB, name string, args ...string) *exec.Cmd {
	t.Helper()
	argv := append([]string{PostgresProgram(t, name)}, args...)
	if os.Geteuid() == 0 {
		id := strconv.Itoa(nobody)
		argv = append([]string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups"}, argv...)
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = "/"
	return cmd
}

// PostgresDir returns an empty folder that those programs own.
func PostgresDir(t testing.TB) string {
	t.Helper()
	// Other users cannot enter the parent of t.TempDir.
	dir, err := os.MkdirTemp("", "lullwake-postgres-")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if os.Geteuid() == 0 {
		require.NoError(t, os.Chown(dir, nobody, nobody))
	}
	return dir
}
