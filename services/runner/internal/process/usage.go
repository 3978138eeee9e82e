package process

import (
	"errors"
	"path"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// Usage is what a sandbox takes of its machine.
type Usage struct {
	// CPU is all the time that it has had, and Cores how many it may use at once.
	CPU   time.Duration
	Cores float64
	// These are bytes. Memory leaves out Cache.
	Memory, Cache, MemoryLimit int64
}

// HasGroup reports whether this process's cgroup can be read.
func (s *Supervisor) HasGroup() bool { return s.oom != "" }

// Usage reads this process's cgroup if that is the sandbox's own, and else adds up its processes.
func (s *Supervisor) Usage(ownGroup bool) (Usage, error) {
	u := Usage{Cores: float64(runtime.NumCPU()), MemoryLimit: int64(numberAfter(readText("/proc/meminfo"), "MemTotal:")) << 10}
	switch {
	case u.MemoryLimit == 0:
		return u, errors.New("measuring a sandbox needs Linux")
	case ownGroup:
		u.readGroup(string(s.oom))
		return u, nil
	}
	var ended syscall.Rusage
	all, err := list()
	if err := errors.Join(err, syscall.Getrusage(syscall.RUSAGE_CHILDREN, &ended)); err != nil {
		return u, err
	}
	u.CPU = time.Duration(ended.Utime.Nano() + ended.Stime.Nano())
	for _, i := range withDescendants(all, s.owns) {
		u.CPU, u.Memory = u.CPU+i.cpu, u.Memory+i.resident
	}
	return u, nil
}

// readGroup is given a file of the memory controller's, in either version of cgroups.
func (u *Usage) readGroup(file string) {
	g := memoryGroup(path.Dir(file))
	stat := "\n" + g.text("memory.stat")
	var charged, limit, quota, period int64
	if path.Base(file) == "memory.events" {
		charged, limit, u.Cache = g.number("memory.current"), g.number("memory.max"), int64(numberAfter(stat, "\nfile "))
		quota, period = g.number("cpu.max"), int64(numberAfter(g.text("cpu.max"), " "))
		u.CPU = time.Duration(numberAfter(g.text("cpu.stat"), "usage_usec")) * time.Microsecond
	} else {
		beside := func(controller string) memoryGroup {
			return memoryGroup(strings.Replace(string(g), "/memory", "/"+controller, 1))
		}
		charged, limit, u.Cache = g.number("memory.usage_in_bytes"), g.number("memory.limit_in_bytes"), int64(numberAfter(stat, "\ntotal_cache "))
		quota, period = beside("cpu").number("cpu.cfs_quota_us"), beside("cpu").number("cpu.cfs_period_us")
		u.CPU = time.Duration(beside("cpuacct").number("cpuacct.usage"))
	}
	if u.Memory = max(0, charged-u.Cache); limit > 0 {
		u.MemoryLimit = min(u.MemoryLimit, limit)
	}
	if quota > 0 && period > 0 {
		u.Cores = min(u.Cores, float64(quota)/float64(period))
	}
}
