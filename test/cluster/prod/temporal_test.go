//go:build cluster

package prod

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/dev/child"
	"github.com/lullwake/lullwake/internal/dev/ports"
	"github.com/lullwake/lullwake/internal/dev/temporal"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/system/connections"
)

// outsideTemporal is a Temporal with TLS and its default tuning, and nothing set up for Lullwake.
type outsideTemporal struct {
	address, postgresPort string
}

func startTemporal(t *testing.T, files connections.Files, certificates connections.Certificates) outsideTemporal {
	postgres := startPostgres(t, files)
	_, port, _ := net.SplitHostPort(postgres)
	for _, database := range []string{"temporal", "visibility"} {
		for _, step := range [][]string{
			{"create-database"}, {"setup-schema", "--version", "0.0"}, {"update-schema", "--schema-name", "postgresql/v12/" + database},
		} {
			run(t, exec.Command(harness.TemporalSQLTool(t), append([]string{
				"--plugin", "postgres12", "--endpoint", "127.0.0.1", "--port", port, "--user", "temporal", "--database", database,
			}, step...)...))
		}
	}

	block, err := ports.Reserve(0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = block.Close() })
	template, err := os.ReadFile("testdata/temporal.yaml")
	require.NoError(t, err)
	config := files.Write("temporal.yaml", os.Expand(string(template), func(name string) string {
		if i, err := strconv.Atoi(name); err == nil {
			return strconv.Itoa(block.Port(i))
		}
		return map[string]string{"postgres": postgres, "ca": certificates.CA, "cert": certificates.Cert, "key": certificates.Key}[name]
	}))
	server, err := temporal.Pinned(t.Context(), os.Stderr)
	require.NoError(t, err)
	serve(t, files.Path("temporal.log"), syscall.SIGKILL, exec.Command(server, "--config-file", config, "--allow-no-auth", "start"))
	return outsideTemporal{ports.Address(block.Port(0)), port}
}

func (o outsideTemporal) query(t *testing.T, database, sql string) string {
	return run(t, harness.PostgresCommand(t, "psql", "-h", "127.0.0.1", "-p", o.postgresPort, "-U", "temporal", "-d", database, "-XAtc", sql))
}

func startPostgres(t *testing.T, files connections.Files) (address string) {
	dir, address := harness.PostgresDir(t), connections.FreeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	run(t, harness.PostgresCommand(t, "initdb", "--pgdata", dir, "--username", "temporal", "--auth", "trust", "--no-sync"))
	// SIGQUIT ends it at once, and unlike SIGKILL frees its shared memory.
	serve(t, files.Path("postgres.log"), syscall.SIGQUIT, harness.PostgresCommand(t, "postgres", "-D", dir, "-h", host, "-p", port, "-k", "", "-F"))
	require.Eventually(t, func() bool {
		return harness.PostgresCommand(t, "pg_isready", "-h", host, "-p", port).Run() == nil
	}, harness.Patience, 100*time.Millisecond, "PostgreSQL")
	return address
}

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", cmd, output)
	return string(output)
}

// serve starts a server, which gets stop when the test ends.
func serve(t *testing.T, logPath string, stop syscall.Signal, cmd *exec.Cmd) {
	log, err := os.Create(logPath)
	require.NoError(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	server, err := child.Start(cmd)
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = server.Signal(stop)
		<-server.Done()
		if text, _ := os.ReadFile(logPath); t.Failed() {
			t.Logf("--- the end of %s ---\n%s", filepath.Base(logPath), text[max(0, len(text)-2000):])
		}
	})
}
