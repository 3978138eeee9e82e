package harness

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// These read Linux's /proc.

// MemoryMiB reads a field of a process's status: VmRSS, or VmHWM for the most that it has been.
func MemoryMiB(t testing.TB, pid int, field string) float64 {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(t, err)
	return StatusMiB(t, string(status), field)
}

// StatusMiB is [MemoryMiB] for a status that was read in a sandbox.
func StatusMiB(t testing.TB, status, field string) float64 {
	t.Helper()
	match := regexp.MustCompile(field + `:\s*(\d+) kB`).FindStringSubmatch(status)
	require.NotNil(t, match, "no %s in %q", field, status)
	kib, err := strconv.ParseFloat(match[1], 64)
	require.NoError(t, err)
	return kib / 1024
}

// CPUTime is what a process has used since it started.
func CPUTime(t testing.TB, pid int) (used time.Duration) {
	t.Helper()
	// The places of utime and stime after the name, which may hold spaces, and their unit.
	const user, system, tick = 11, 12, 10 * time.Millisecond
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	require.NoError(t, err)
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	for _, field := range fields[user : system+1] {
		ticks, err := strconv.Atoi(field)
		require.NoError(t, err)
		used += time.Duration(ticks) * tick
	}
	return used
}
