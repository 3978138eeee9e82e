package process

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOOMCounterIsFound(t *testing.T) {
	const (
		v1 = "oom_kill_disable 0\nunder_oom 0\noom_kill 7\n"
		v2 = "low 0\nhigh 0\nmax 9\noom 8\noom_kill 7\noom_group_kill 1\n"
	)
	for name, c := range map[string]struct{ membership, file, content string }{
		"v1":                {"5:cpu:/a\n4:memory:/b\n0::/\n", "memory/b/memory.oom_control", v1},
		"v1 in a container": {"4:memory:/kubepods/pod/c\n", "memory/memory.oom_control", v1},
		"v2":                {"0::/user.slice/a:b.scope\n", "user.slice/a:b.scope/memory.events", v2},
		"v2 in a container": {"0::/\n", "memory.events", v2},
	} {
		mount := t.TempDir()
		require.Zero(t, oomCounterUnder(mount, c.membership).kills(), name)
		file := filepath.Join(mount, c.file)
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o755))
		require.NoError(t, os.WriteFile(file, []byte(c.content), 0o644))
		require.EqualValues(t, 7, oomCounterUnder(mount, c.membership).kills(), name)
	}
}
