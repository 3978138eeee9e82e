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

// SSTOP and SZOMB in sys/proc.h.
const stoppedState, zombieState = 4, 5

func list() ([]info, error) {
	procs, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	var all []info
	for _, p := range procs {
		if i, alive := infoOf(&p); alive {
			all = append(all, i)
		}
	}
	return all, err
}

func describe(pid int) (i info, alive bool) {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return info{}, false
	}
	return infoOf(p)
}

func infoOf(p *unix.KinfoProc) (i info, alive bool) {
	pid := int(p.Proc.P_pid)
	if pid == 0 || p.Proc.P_stat == zombieState {
		return info{}, false
	}
	session, _ := unix.Getsid(pid)
	arguments, _ := unix.SysctlRaw("kern.procargs2", pid)
	return info{
		id:      identity{pid: pid, start: p.Proc.P_starttime.Nano()},
		parent:  int(p.Eproc.Ppid),
		session: session,
		mark:    mark(numberAfter(string(arguments), "\x00"+markVariable)),
	}, true
}

func isStopped(pid int) bool {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return err == nil && p.Proc.P_stat == stoppedState
}

func unread(fd int) (int, error) {
	const fionread = 0x4004667f
	return unix.IoctlGetInt(fd, fionread)
}

func noteMapped(int, map[uint64]bool) {}
