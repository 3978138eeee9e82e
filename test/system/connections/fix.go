package connections

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/harness"
)

// RunFix runs the command in a service's log line, with the real temporal CLI and env.
func RunFix(t testing.TB, logLine string, env ...string) {
	t.Helper()
	var line struct{ Fix string }
	require.NoError(t, json.Unmarshal([]byte(logLine), &line))
	require.Contains(t, logLine, line.Fix, "the command cannot be copied from the log as it is")
	RunTemporalCLI(t, line.Fix, env...)
}

// RunTemporalCLI runs a shell line that calls temporal, with no settings but env.
func RunTemporalCLI(t testing.TB, line string, env ...string) {
	t.Helper()
	cli := harness.CondaProgram(t, "temporal", "temporalio-cli=1.7.0")
	cmd := exec.CommandContext(t.Context(), "sh", "-c", line)
	cmd.Env = append(env, "HOME="+t.TempDir(), "PATH="+filepath.Dir(cli)+":"+os.Getenv("PATH"))
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", line, output)
}
