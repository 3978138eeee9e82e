//go:build interop

package browser

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/harness"
)

// play runs the scenarios in testdata/TENANT.js as that tenant, with any further variables.
func play(t *testing.T, tenant string, env ...string) {
	t.Helper()
	browser := harness.DebianProgram(t, "chromium", "chromium", "fonts-dejavu-core")
	project := harness.NodeProject(t, "testdata")
	cmd := exec.CommandContext(t.Context(), "node", "--test-reporter=spec", tenant+".js")
	cmd.Dir = project
	cmd.Env = append(os.Environ(), "CHROMIUM="+browser, "GATEWAY="+shared.Stack(t).HTTPURL, "TOKEN="+harness.TokenFor(tenant))
	cmd.Env = append(cmd.Env, env...)
	output, err := cmd.CombinedOutput()
	t.Logf("\n%s", output)
	require.NoError(t, err)
}

func TestScenariosAreWellTyped(t *testing.T) {
	t.Parallel()
	scenarios := harness.NodeProject(t, "testdata")
	tsc := filepath.Join(scenarios, "node_modules", ".bin", "tsc")
	output, err := exec.CommandContext(t.Context(), tsc, "--project", scenarios, "--checkJs", "--noEmit", "--strict", "--listFiles").CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "rig.js")
}
