package local

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

func TestASandboxWakesWithTheCurrentRunner(t *testing.T) {
	h, p := setUp(t)
	program, script := filepath.Join(t.TempDir(), "runner"), `exec '`+p.runner[0]+`' "$@"`
	install := func(release string) {
		require.NoError(t, os.WriteFile(program, []byte("#!/bin/sh\nRELEASE="+release+" "+script), 0o700))
	}
	canUpgrade := func(ref sandbox.Ref) bool {
		can, err := p.CanUpgrade(t.Context(), ref)
		require.NoError(t, err)
		return can
	}
	install("first")
	p.runner[0] = program
	ref := h.Ref("upgraded")
	require.False(t, canUpgrade(ref), "there is no sandbox")
	require.Equal(t, "first\n", h.Shell(h.Start(ref), "echo $RELEASE | tee file"))
	require.False(t, canUpgrade(ref))

	install("second")
	require.True(t, canUpgrade(ref))
	_, err := p.Suspend(t.Context(), ref, 1)
	require.NoError(t, err)
	resumed, err := p.Resume(t.Context(), ref, 2)
	require.NoError(t, err)
	require.Equal(t, "first\nsecond\n", h.Shell(h.Await(resumed, sandbox.PhaseReady), "cat file; echo $RELEASE"))
	require.False(t, canUpgrade(ref))
}
