package local

import (
	"fmt"

	"golang.org/x/sys/unix"
)

const (
	searchPath = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
	locale     = "en_US.UTF-8"
)

// startOf says when a process started, or returns "" if it has ended.
func startOf(pid int) (string, error) {
	const zombie = 5 // SZOMB in sys/proc.h
	found, err := unix.SysctlKinfoProcSlice("kern.proc.pid", pid)
	if err != nil || len(found) == 0 || found[0].Proc.P_stat == zombie {
		return "", err
	}
	start := found[0].Proc.P_starttime
	return fmt.Sprintf("%d.%06d", start.Sec, start.Usec), nil
}
