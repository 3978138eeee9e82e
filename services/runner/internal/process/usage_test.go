package process

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUsageIsReadFromEitherVersionOfCgroups(t *testing.T) {
	machine := Usage{Cores: 8, MemoryLimit: 1 << 30}
	limited := Usage{CPU: 2 * time.Second, Cores: 0.5, Memory: 700, Cache: 300, MemoryLimit: 4096}
	for name, c := range map[string]struct {
		counter string
		files   map[string]string
		want    Usage
	}{
		"2": {"pod/memory.events", map[string]string{
			"pod/memory.current": "1000\n", "pod/memory.max": "4096\n", "pod/memory.stat": "anon 600\nactive_file 9\nfile 300\n",
			"pod/cpu.max": "50000 100000\n", "pod/cpu.stat": "usage_usec 2000000\nuser_usec 1\n",
		}, limited},
		"2 with no limits": {"memory.events", map[string]string{"memory.max": "max\n", "cpu.max": "max 100000\n"}, machine},
		"1": {"memory/pod/memory.oom_control", map[string]string{
			"memory/pod/memory.usage_in_bytes": "1000\n", "memory/pod/memory.limit_in_bytes": "4096\n", "memory/pod/memory.stat": "cache 9\ntotal_cache 300\n",
			"cpu/pod/cpu.cfs_quota_us": "50000\n", "cpu/pod/cpu.cfs_period_us": "100000\n", "cpuacct/pod/cpuacct.usage": "2000000000\n",
		}, limited},
		"1 with no limits": {"memory/memory.oom_control", map[string]string{
			"memory/memory.limit_in_bytes": "9223372036854771712\n", "cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n",
		}, machine},
	} {
		mount, got := t.TempDir(), machine
		for file, text := range c.files {
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(mount, file)), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(mount, file), []byte(text), 0o600))
		}
		got.readGroup(filepath.Join(mount, c.counter))
		assert.Equal(t, c.want, got, name)
	}
}
