//go:build !cluster

package dev

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/harness"
)

// processesIn lists the processes that work in or below dir.
func processesIn(dir string) (pids []int) {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if cwd, err := os.Readlink(link); err == nil && strings.HasPrefix(cwd+"/", dir+"/") {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(link)))
			pids = append(pids, pid)
		}
	}
	return pids
}

func (f *folder) temporalPid() int {
	f.t.Helper()
	pids := processesIn(f.path("temporal"))
	require.Len(f.t, pids, 1)
	return pids[0]
}

func (f *folder) awaitNoTemporal() {
	f.t.Helper()
	require.Eventually(f.t, func() bool { return len(processesIn(f.path("temporal"))) == 0 },
		harness.Patience, 20*time.Millisecond, "Temporal has outlived dev")
}

func assertLoopbackOnly(t *testing.T, pid int) {
	t.Helper()
	sockets := map[string]bool{}
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, link := range links {
		target, _ := os.Readlink(link)
		sockets[target] = true
	}
	const address, state, inode, listening = 1, 3, 9, "0A"
	var listeners []string
	for _, table := range []string{"tcp", "tcp6"} {
		rows, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, table)) // IPv6 may be off.
		for row := range strings.Lines(string(rows)) {
			if f := strings.Fields(row); f[state] == listening && sockets["socket:["+f[inode]+"]"] {
				listeners = append(listeners, f[address])
			}
		}
	}
	require.NotEmpty(t, listeners)
	for _, listener := range listeners {
		assert.Regexp(t, "^0100007F:", listener, "process %d listens beyond 127.0.0.1", pid)
	}
}
