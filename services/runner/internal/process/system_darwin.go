package process

import (
	"fmt"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// markVariable carries the mark, since macOS has nothing that a process could not shed.
const markVariable = "LULLWAKE_MARK="

// adoptOrphans does nothing: on macOS they always go to launchd.
func adoptOrphans() {}

func spawn(path string, argv []string, attr *syscall.ProcAttr, m mark) (int, error) {
	attr.Env = slices.DeleteFunc(slices.Clone(attr.Env), func(v string) bool { return strings.HasPrefix(v, markVariable) })
	attr.Env = append(attr.Env, fmt.Sprint(markVariable, m))
	return syscall.ForkExec(path, argv, attr)
}

func list() ([]info, error) {
	const zombie = 5
	procs, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	var all []info
	for _, p := range procs {
		pid := int(p.Proc.P_pid)
		if pid == 0 || p.Proc.P_stat == zombie {
			continue
		}
		session, _ := unix.Getsid(pid)
		arguments, _ := unix.SysctlRaw("kern.procargs2", pid)
		all = append(all, info{
			id:      identity{pid: pid, start: p.Proc.P_starttime.Nano()},
			parent:  int(p.Eproc.Ppid),
			session: session,
			mark:    mark(numberAfter(string(arguments), "\x00"+markVariable)),
		})
	}
	return all, err
}

// describe serves only the guard on memory, which needs a cgroup.
func describe(int) (i info, alive bool) { return info{}, false }

func unread(fd int) (int, error) {
	const fionread = 0x4004667f
	return unix.IoctlGetInt(fd, fionread)
}
