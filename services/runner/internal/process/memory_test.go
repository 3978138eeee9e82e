package process

import (
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func groupWith(t *testing.T, changed map[string]any) memoryGroup {
	files := map[string]any{
		"memory.events": "oom 0\noom_kill 0", "memory.oom.group": 1, "memory.max": 512 << 20, "memory.current": 512 << 20, "memory.swap.max": 0,
	}
	maps.Copy(files, changed)
	mount := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(mount, name), fmt.Appendln(nil, content), 0o644))
	}
	return memoryGroupOf(oomCounterUnder(mount, "0::/\n"))
}

func TestMemoryIsGuardedOnlyWhereTheKernelWouldKillEverything(t *testing.T) {
	assert.NotEmpty(t, groupWith(t, nil))
	assert.Empty(t, groupWith(t, map[string]any{"memory.oom.group": 0}))
	assert.Empty(t, memoryGroupOf(""))
}

func TestRoomCountsWhatTheKernelCanFree(t *testing.T) {
	caches := fmt.Sprintf("anon 1\nfile %d\nshmem %d\ninactive_file %d\nactive_file %d\nslab_reclaimable %d", 364<<20, 64<<20, 200<<20, 100<<20, 10<<20)
	for want, files := range map[int64]map[string]any{
		-32 << 20:     nil,
		470 << 20:     {"memory.current": 10 << 20},
		278 << 20:     {"memory.stat": caches},
		28 << 20:      {"memory.swap.max": 100 << 20, "memory.swap.current": 40 << 20},
		math.MaxInt64: {"memory.max": "max"},
	} {
		room, _ := groupWith(t, files).room()
		assert.Equal(t, want, room, files)
	}
}
