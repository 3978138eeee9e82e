package cluster

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMountsUnder(t *testing.T) {
	const v1 = `tmpfs /sys/fs/cgroup tmpfs rw 0 0
cgroup /sys/fs/cgroup/cpu,cpuacct cgroup rw,cpu,cpuacct 0 0
cgroup2 /sys/fs/cgroup/unified cgroup2 rw 0 0
cgroup2 /sys/fs/cgroup-other cgroup2 rw 0 0
cgroup2 /run/other cgroup2 rw 0 0
`
	const v2 = "sysfs /sys sysfs rw 0 0\ncgroup2 /sys/fs/cgroup cgroup2 rw,nsdelegate 0 0\n"

	assert.Equal(t, []string{"/sys/fs/cgroup/cpu,cpuacct", "/sys/fs/cgroup/unified"}, mountsUnder(v1, cgroupMount, "cgroup"))
	assert.Equal(t, []string{"/sys/fs/cgroup"}, mountsUnder(v2, cgroupMount, "cgroup"))
	assert.Equal(t, []string{"/sys", "/sys/fs/cgroup"}, mountsUnder(v2, "/sys", ""))
}

func TestDelegateControllersEnablesOnlyThoseNeededAndAvailable(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "cgroup.controllers"), []byte("cpuset cpu io memory pids rdma\n"), 0o644))
	require.NoError(t, delegateControllers(dir))
	written, err := os.ReadFile(filepath.Join(dir, "cgroup.subtree_control"))
	require.NoError(t, err)
	assert.Equal(t, "+cpuset +cpu +memory +pids", string(written))
}
