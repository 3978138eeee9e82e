package process

import (
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// adoptOrphans keeps strays below the runner. Where the kernel refuses, marks still find them.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// spawn gives the child its mark as the soft RLIMIT_LOCKS. Linux has long ignored that limit,
// yet passes it through fork and exec and shows it in /proc. Unlike a variable it survives
// env -i, and unlike a cgroup it needs no privilege.
//
// The runner takes on the mark and the OOM score itself for the moment of the fork. Setting
// them on the child afterwards would miss whatever it had started by then.
func spawn(path string, argv []string, attr *syscall.ProcAttr, m mark) (int, error) {
	var own unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &own) == nil &&
		unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(m), Max: own.Max}) == nil {
		defer func() { _ = unix.Setrlimit(unix.RLIMIT_LOCKS, &own) }()
	}
	// The highest score makes a command the OOM killer's first choice.
	if score, err := openUnpolled("/proc/self/oom_score_adj", os.O_RDWR); err == nil {
		defer score.Close()
		if before, err := io.ReadAll(score); err == nil {
			_, _ = score.WriteString("1000")
			defer func() { _, _ = score.Write(before) }()
		}
	}
	return syscall.ForkExec(path, argv, attr)
}

func list() ([]info, error) {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer proc.Close()
	names, err := proc.Readdirnames(0)
	var all []info
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if i, alive := describe(pid); alive {
				all = append(all, i)
			}
		}
	}
	return all, err
}

// state is the first of the fields that statOf returns.
const state = 0

// statOf returns the fields that follow the name, which may hold spaces and brackets.
func statOf(dir string) []string {
	stat := readText(dir + "/stat")
	return strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
}

// isStopped looks at every thread, since each stops in its own time.
func isStopped(pid int) bool {
	dir := "/proc/" + strconv.Itoa(pid) + "/task/"
	threads, _ := os.ReadDir(dir)
	for _, thread := range threads {
		if fields := statOf(dir + thread.Name()); len(fields) > state && !strings.Contains("TtZX", fields[state]) {
			return false
		}
	}
	// One that has just ended may have left a child that the scan missed.
	return len(threads) > 0
}

func describe(pid int) (i info, alive bool) {
	const parent, session, times, threads, start, pages = 1, 3, 11, 17, 19, 21
	dir := "/proc/" + strconv.Itoa(pid)
	fields := statOf(dir)
	// A process whose first thread has ended looks like a zombie while the others run.
	if len(fields) <= pages || fields[state] == "Z" && fields[threads] == "1" {
		return info{}, false
	}
	i.id.pid = pid
	i.id.start, _ = strconv.ParseInt(fields[start], 10, 64)
	i.parent, _ = strconv.Atoi(fields[parent])
	i.session, _ = strconv.Atoi(fields[session])
	i.mark = mark(numberAfter(readText(dir+"/limits"), "Max file locks"))
	i.resident = int64(numberAfter(fields[pages], "")) * int64(os.Getpagesize())
	// Its own time and that of the children that it has waited for, in hundredths of a second.
	for _, ticks := range fields[times : times+4] {
		i.cpu += time.Duration(numberAfter(ticks, "")) * 10 * time.Millisecond
	}
	i.busy = fields[state] == "R" || fields[state] == "D"
	return i, true
}

func unread(fd int) (int, error) {
	n, err := unix.IoctlGetUint32(fd, unix.TIOCINQ)
	return int(n), err
}

func noteMapped(pid int, inodes map[uint64]bool) {
	const permissions, inode = 1, 4
	for line := range strings.Lines(readText("/proc/" + strconv.Itoa(pid) + "/maps")) {
		if fields := strings.Fields(line); len(fields) > inode && strings.Contains(fields[permissions], "w") && strings.HasSuffix(fields[permissions], "s") {
			inodes[numberAfter(fields[inode], "")] = true
		}
	}
}
