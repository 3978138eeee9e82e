package local

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
)

const (
	searchPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	locale     = "C.UTF-8"
)

// startOf says when a process started, or returns "" if it has ended.
func startOf(pid int) (string, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	// Counted from after the program's name, which may hold anything. See proc_pid_stat(5).
	const runState, threads, startTicks = 0, 17, 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startTicks {
		return "", fmt.Errorf("/proc/%d/stat has too few fields", pid)
	}
	// A zombie keeps its files and locks until its last thread has gone.
	if fields[runState] == "X" || fields[runState] == "Z" && fields[threads] == "1" {
		return "", nil
	}
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(string(boot)) + "/" + fields[startTicks], nil
}
