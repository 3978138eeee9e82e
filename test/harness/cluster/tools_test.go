package cluster

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEnsureInstallsEachVersionOnceAndRedoesAFailure(t *testing.T) {
	tools := toolbox(t.TempDir())
	installs, failure := 0, errors.New("connection lost")
	b := bundle{"tool", []string{"tool=1"}, func(_ context.Context, dir string, _ []string) error {
		installs++
		return errors.Join(os.Mkdir(dir, 0o755), failure) // Mkdir fails on what an earlier try left
	}}

	require.ErrorIs(t, tools.ensure(t.Context(), b), failure)
	failure = nil
	require.NoError(t, tools.ensure(t.Context(), b))
	require.NoError(t, tools.ensure(t.Context(), b))
	assert.Equal(t, 2, installs)

	b.packages = []string{"tool=2"}
	require.NoError(t, tools.ensure(t.Context(), b))
	assert.Equal(t, 3, installs)
}

func TestMissingInstallerIsNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	tools := toolbox(t.TempDir())
	assert.ErrorContains(t, tools.ensure(t.Context(), kubernetesBundle), "install micromamba")
	assert.ErrorContains(t, tools.ensure(t.Context(), systemBundle), "Debian's packages")
}

func TestControllerMatchesTheClientLibrary(t *testing.T) {
	goMod, err := os.ReadFile(filepath.Join("..", "..", "..", "go.mod"))
	require.NoError(t, err)
	assert.Contains(t, string(goMod), "sigs.k8s.io/agent-sandbox "+agentSandboxVersion+"\n")
}
