package dev

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/harness"
)

func TestDoctorFindsDevByItself(t *testing.T) {
	t.Parallel()
	f, profiles := newFolder(t), filepath.Join(t.TempDir(), "profiles.yaml")
	require.NoError(t, os.WriteFile(profiles, []byte("tenants: {acme: {}}"), 0o600))
	args := []string{"--config", profiles}
	if harness.OnKubernetes {
		f.env, args = append(f.env, "KUBECONFIG="+harness.Kubeconfig(t)), append(args, "--provider=kubernetes")
	}
	r := f.start(args...)
	doctor := func() (string, error) {
		cmd := exec.Command(harness.Binary(t, "lullwake"), "doctor", "--timeout=60s")
		cmd.Env = []string{"LULLWAKE_DIR=" + f.dir, "HOME=" + t.TempDir()}
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	report, err := doctor()
	require.NoError(t, err, report)
	require.Contains(t, report, "ok    stream OBJ_LULLWAKE_OBJ_acme")
	require.Contains(t, report, "ok    pollers")
	require.Regexp(t, "ok    snapshots: a worker wrote, .* in file://.*/snapshots", report)
	if harness.OnKubernetes {
		require.Contains(t, report, "pool lullwake-sandboxes/lullwake-default")
	} else {
		require.NotContains(t, report, "\nkubernetes\n")
	}

	r.Kill()
	cmd := exec.Command(harness.Binary(t, "lullwake"), "doctor", "nats", "--dir", f.dir)
	output, err := cmd.CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(output), "Fix: Start it with 'lullwake dev'")
}
