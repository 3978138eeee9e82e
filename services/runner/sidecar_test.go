package runner_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheSidecarAnswersThroughAttachAndStopsOnSIGTERM(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(newSandbox(t).dir, "identity.sock")
	sidecar := runnerCommand("sidecar", "--socket", socket, "--token-file", socket+".missing")
	require.NoError(t, sidecar.Start())
	defer func() { _ = sidecar.Process.Kill() }()
	eventually(t, "the sidecar listens", func() bool {
		info, err := os.Stat(socket)
		return err == nil && info.Mode().Perm() == 0o600
	})

	attach := runnerCommand("attach", "--socket", socket)
	attach.Stdin = strings.NewReader("{}\n")
	receipt, err := attach.Output()
	require.NoError(t, err)
	require.Contains(t, string(receipt), `{"error":"read the projected token: open `+socket+".missing")

	require.NoError(t, sidecar.Process.Signal(syscall.SIGTERM))
	require.NoError(t, sidecar.Wait())
}
